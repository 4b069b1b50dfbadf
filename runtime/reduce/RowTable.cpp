#include "runtime/reduce/RowTable.h"

#include <algorithm>
#include <cstring>

namespace ds {

void RowTable::append(int64_t key, const Word *row) {
  entries.push_back(Word(key));
  entries.insert(entries.end(), row, row + width);
}

void RowTable::appendOrMerge(int64_t key, const Word *row,
                             const RowRule &rule) {
  if (entries.empty() || int64_t(entries.end()[-1 - ptrdiff_t(width)]) != key)
    append(key, row);
  else if (!rule.areCopies)
    mergeRow(rule.layout, &entries[entries.size() - width], row);
}

void RowTable::settle(const RowRule &rule) {
  size_t rows = size(), inOrder = 1;
  while (inOrder < rows && key(inOrder - 1) < key(inOrder))
    ++inOrder;
  if (inOrder >= rows)
    return;
  std::vector<std::pair<int64_t, size_t>> order(rows);
  for (size_t i = 0; i < rows; ++i)
    order[i] = {key(i), i};
  std::ranges::sort(order);
  RowTable settled(width);
  settled.reserve(rows);
  for (auto [each, i] : order)
    settled.appendOrMerge(each, row(i), rule);
  *this = std::move(settled);
}

RowTable RowTable::merged(const RowTable &earlier, const RowTable &later,
                          const RowRule &rule) {
  RowTable both(earlier.width);
  size_t a = 0, b = 0, endA = earlier.size(), endB = later.size();
  both.reserve(endA + endB);
  while (a < endA || b < endB) {
    bool isEarlier = b == endB || (a < endA && earlier.key(a) <= later.key(b));
    const RowTable &from = isEarlier ? earlier : later;
    size_t i = isEarlier ? a++ : b++;
    both.appendOrMerge(from.key(i), from.row(i), rule);
  }
  return both;
}

/// The width, and then the entries.
Bytes RowTable::stored() const {
  Word first = width;
  Bytes bytes = copyBytes(&first, sizeof(first));
  ByteSpan rest = std::as_bytes(std::span(entries));
  bytes.insert(bytes.end(), rest.begin(), rest.end());
  return bytes;
}

bool RowTable::restore(const Bytes &bytes) {
  if (bytes.empty() || bytes.size() % sizeof(Word) != 0)
    return false;
  entries.resize(bytes.size() / sizeof(Word));
  std::memcpy(entries.data(), bytes.data(), bytes.size());
  width = entries.front();
  entries.erase(entries.begin());
  return width > 0 && width < UINT32_MAX && entries.size() % (width + 1) == 0;
}

} // namespace ds
