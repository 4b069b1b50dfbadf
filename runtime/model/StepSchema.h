// What one rank has of a step: its fields, each in a set. The fields of a set
// have an element for each of the same records or cells. A put adds to this, a
// kernel and a log carry it, and a step file gives it back.
#pragma once

#include "runtime/model/Grid.h"
#include "runtime/model/Schema.h"

namespace ds {

class StepSchema {
public:
  /// Fields of records, `count` of each.
  static StepSchema ofRecords(const std::vector<Field> &fields, uint64_t count,
                              const std::string &group = "");

  /// It joins a set that is equal to `set`, or the records of that name.
  void add(Field field, const Domain &set);
  /// Gives a grid one more patch, and the others of its set none.
  void addPatch(size_t field, Patch patch);
  /// Also for a group that has no fields: a service counts what it keeps even
  /// if it stores none of it.
  void setRecords(const std::string &group, uint64_t count) {
    place(Domain::ofLength(count, group));
  }

  std::optional<size_t> find(std::string_view name) const;
  const Domain &setOf(size_t field) const {
    uint32_t number = field < setNumbers.size() ? setNumbers[field] : 0;
    return number > 0 ? sets[number - 1] : ungrouped;
  }
  /// Null if there is no such group.
  const Domain *recordsOf(std::string_view group) const;
  /// Of all groups.
  uint64_t records() const;
  bool has(FieldKind kind) const;
  /// Whether some field is in `group` or below it.
  bool hasGroup(std::string_view group) const;

  /// That of packed columns, with no attributes.
  Layout plainLayout() const;

  /// With its ghosts.
  uint64_t columnBytes(size_t field) const {
    return setOf(field).cellsInMemory() * fields[field].recordBytes();
  }
  uint64_t sizeBytes() const;
  uint64_t ownedBytes() const; ///< Ghosts aside.
  /// About what the schema itself takes.
  uint64_t heapBytes() const;

  /// For one that was decoded. Takes its columns' size from `bytesLeft`.
  bool isValid(uint64_t &bytesLeft) const;

  std::vector<Field> fields;

protected:
  /// The first logs knew no other records, and so hold only their count.
  struct Ungrouped : Domain {
    Ungrouped() : Domain{.group = ""} {}
    uint64_t stored() const { return ownedCells(); }
    bool restore(uint64_t count) {
      patches = ofLength(count).patches;
      return true;
    }
  };

  Ungrouped ungrouped;              ///< Set number 0.
  std::vector<Domain> sets;         ///< From number 1.
  std::vector<uint32_t> setNumbers; ///< Zeros at the end may be left out.

private:
  uint32_t place(const Domain &set);
};

inline constexpr uint64_t maxColumnBytes = uint64_t{1} << 46;

/// "there is no group 'ions'", with those that `fields` are in.
std::string describeMissingGroup(const std::string &group,
                                 const std::vector<Field> &fields);

/// As the members of StepSchema, for one set.
uint64_t heapBytes(const Domain &set);
bool isValid(const Domain &set);

} // namespace ds
