// Sorts and merges rows of one size, in the order of their bytes.
#pragma once

#include "runtime/model/Scalars.h"
#include "runtime/support/Files.h"

#include <bit>

namespace ds {

/// Rows are whole words.
inline constexpr size_t wordBytes = 8;

/// To or from it.
template <class Bits>
Bits bigEndian(Bits bits) {
  static_assert(std::endian::native == std::endian::little);
  return Bits(__builtin_bswap64(bits) >> (64 - 8 * sizeof(Bits)));
}

inline uint64_t wordOf(const std::byte *row, size_t word) {
  return bigEndian(load<uint64_t>(row, word));
}

/// As memcmp() < 0, but inline: the first word nearly always decides.
inline bool precedes(const std::byte *a, const std::byte *b, size_t rowBytes) {
  for (size_t word = 0; word < rowBytes / wordBytes; ++word)
    if (wordOf(a, word) != wordOf(b, word))
      return wordOf(a, word) < wordOf(b, word);
  return false;
}

/// Stands for a row in a sort, so that only the word that decides is moved.
struct RowHandle {
  uint64_t word;
  const std::byte *row;
};

/// `handles` has room for two for each row. Returns the part that is in order.
std::span<const RowHandle> sortRows(ByteSpan rows, size_t rowBytes,
                                    RowHandle *handles);
void gatherRows(std::span<const RowHandle> handles, size_t rowBytes, Bytes &to);

class RowMerger {
public:
  /// Each run is sorted.
  RowMerger(std::span<const ByteSpan> runs, size_t rowBytes);

  /// The next `count` rows, which must exist. They last until the next call.
  ByteSpan take(size_t count);

private:
  struct Cursor {
    RowHandle next;
    const std::byte *end;
  };

  void advanceFirst();

  size_t rowBytes;
  std::vector<Cursor> heap;
  Bytes merged;
};

} // namespace ds
