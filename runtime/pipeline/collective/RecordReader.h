// Reads one group of a step file's records, straight from its pages where they
// lie plain.
#pragma once

#include "runtime/model/Meanings.h"
#include "runtime/store/read/StepReader.h"

#include <algorithm>

namespace ds {

/// Consecutive records, or cells.
struct Stretch {
  uint64_t first = 0, end = 0;

  uint64_t size() const { return end - first; }
  /// One of `parts` that are nearly equal.
  Stretch part(uint64_t number, uint64_t parts) const {
    return {first + size() * number / parts,
            first + size() * (number + 1) / parts};
  }
  /// Removes up to `length` from the front, and returns them.
  Stretch take(uint64_t length) {
    uint64_t start = std::exchange(first, first + std::min(length, size()));
    return {start, first};
  }
  Stretch within(Stretch other) const {
    return {std::clamp(first, other.first, other.end),
            std::clamp(end, other.first, other.end)};
  }
};

/// One component of a record field, or a constant.
struct Key {
  size_t field = 0; ///< In RecordReader::fields(), which the constants follow.
  uint32_t component = 0;
  auto operator<=>(const Key &) const = default;
};

/// The fields that have no column, and one value in every record of their
/// group.
std::vector<Field> constantsOf(const InputFile &file);

class RecordReader {
public:
  /// `file` must outlive the reader.
  static Expected<RecordReader> open(const InputFile &file,
                                     const std::string &group);

  const InputFile &file() const { return *description; }
  const std::string &group() const { return groupName; }
  /// Those that are stored, in the order of their full names.
  const std::vector<Field> &fields() const { return recordFields; }
  Stretch all() const { return {0, count}; }
  /// As many records as stay in the cache together.
  uint64_t tileLength() const;

  /// "speed", "v[2]", or "v" for each of its components, which may be "v/x" and
  /// so on. The group's name may be left out. A file with no fields at all, as
  /// when no rank put any, gives none.
  Expected<std::vector<Key>> findKeys(const std::string &name) const;
  /// Each name must stand for one key.
  Expected<std::vector<Key>>
  findSingleKeys(const std::vector<std::string> &names) const;
  std::string nameOf(Key key) const;
  const Field &fieldOf(Key key) const { return columns[key.field].declared; }
  const Encoding &encodingOf(Key key) const {
    return columns[key.field].encoding;
  }
  /// Whether its stored numbers mean others, which are doubles.
  bool isPacked(Key key) const {
    return encodingOf(key).isPacked() || !encodingOf(key).addend.empty();
  }
  /// Whether it has a column, whose numbers all mean themselves.
  bool isPlain(Key key) const {
    return key.field < recordFields.size() && !isPacked(key) &&
           encodingOf(key).missing.empty();
  }

  // Results last until that field is next read. After a failure they are zeros.

  ByteSpan read(size_t field, Stretch records) {
    return read(field, records, {});
  }
  /// `records` rise, and there is at least one.
  ByteSpan gather(size_t field, std::span<const uint64_t> records);
  /// Whether gather() reads the records between those that it is asked for.
  bool readsBetween() const {
    return std::ranges::any_of(std::span(columns).first(recordFields.size()),
                               &ByteSpan::empty, &Column::plain);
  }
  /// What a key's values mean, as an operator would read them: unpacked, and
  /// NaN if missing. `Real` is double or long double.
  template <class Real>
  void readValues(Key key, Stretch records, std::vector<Real> &to) {
    to.resize(records.size());
    decode(key, [&](size_t field) { return read(field, records); }, to);
  }
  template <class Real>
  void gatherValues(Key key, std::span<const uint64_t> records,
                    std::vector<Real> &to) {
    to.resize(records.size());
    decode(key, [&](size_t field) { return gather(field, records); }, to);
  }
  Status outcome() const { return firstFailure; }

private:
  struct Column {
    Field declared;
    const InputField *field = nullptr; ///< Null for a constant.
    Encoding encoding;
    ByteSpan plain;                       ///< Empty if HDF5 has to read it.
    StoredChecksums *checksums = nullptr; ///< Of `plain`, if it has any.
    std::vector<bool> isChecked;          ///< For each of their tiles.
    Stretch loaded;
    Bytes tile, gathered;
  };

  std::optional<size_t> findColumn(const std::string &fullName) const;
  /// A field's components, or a vector's. None if there is no such name.
  std::vector<Key> componentsOf(const std::string &name) const;
  /// `fetch` gives a column's stored values.
  template <class Real>
  void decode(Key key, const std::function<ByteSpan(size_t)> &fetch,
              std::vector<Real> &to);
  void mapPlainColumns();
  /// Checks the tiles of a plain column that have these records, and returns
  /// the end of the last.
  uint64_t check(Column &column, Stretch records);
  ByteSpan read(size_t field, Stretch records,
                std::span<const uint64_t> wanted);

  const InputFile *description = nullptr;
  std::string groupName;
  StepReader reader;
  std::vector<Field> recordFields;
  std::vector<Column> columns;
  uint64_t count = 0;
  Mapping mapping;
  std::shared_ptr<PageSweeper> sweeper;
  Status firstFailure;
};

} // namespace ds
