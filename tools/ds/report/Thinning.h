// Ways to keep a page small, however long the run.
#pragma once

#include <algorithm>
#include <span>
#include <vector>

namespace ds {

/// At most `most` of the positions below `count`, with the first and the last.
inline std::vector<size_t> spreadOver(size_t count, size_t most) {
  std::vector<size_t> positions(std::min(count, most));
  for (size_t i = 1; i < positions.size(); ++i)
    positions[i] = i * (count - 1) / (positions.size() - 1);
  return positions;
}

/// `items` in at most `most` pieces, all but the last of one length.
template <class T>
std::vector<std::span<const T>> piecesOf(const std::vector<T> &items,
                                         size_t most) {
  std::vector<std::span<const T>> pieces;
  size_t length = (items.size() + most - 1) / most;
  for (size_t at = 0; at < items.size(); at += length)
    pieces.emplace_back(&items[at], std::min(length, items.size() - at));
  return pieces;
}

} // namespace ds
