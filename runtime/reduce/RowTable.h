// The rows of a reduction that some records have reached, each under its key.
#pragma once

#include "runtime/reduce/Rows.h"

namespace ds {

/// What becomes of two rows with one key.
struct RowRule {
  RowLayout layout;
  /// They are the same cell from two ranks, and the first is kept.
  bool areCopies = false;
};

class RowTable {
public:
  explicit RowTable(size_t width = 1, std::vector<Word> entries = {})
      : width(width), entries(std::move(entries)) {}

  size_t size() const { return entries.size() / (width + 1); }
  size_t rowWords() const { return width; }
  int64_t key(size_t i) const { return int64_t(entries[i * (width + 1)]); }
  void setKey(size_t i, int64_t key) { entries[i * (width + 1)] = Word(key); }
  const Word *row(size_t i) const { return &entries[i * (width + 1) + 1]; }

  void reserve(size_t rows) { entries.reserve(rows * (width + 1)); }
  void append(int64_t key, const Word *row);
  /// Puts the keys in order, and leaves one row for each.
  void settle(const RowRule &rule);
  /// Both must be settled, and so is the result.
  static RowTable merged(const RowTable &earlier, const RowTable &later,
                         const RowRule &rule);

  std::span<const Word> words() const { return entries; }
  Bytes stored() const;
  bool restore(const Bytes &bytes);

private:
  /// Keys come in order.
  void appendOrMerge(int64_t key, const Word *row, const RowRule &rule);

  size_t width;              ///< Of a row, in words.
  std::vector<Word> entries; ///< Each is a key, and then its row.
};

} // namespace ds
