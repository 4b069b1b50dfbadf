// How a log's records are framed; docs/formats.md gives the bytes.
#pragma once

#include "runtime/journal/Log.h"
#include "runtime/model/Marshal.h"
#include "runtime/support/Checksum.h"

#include <array>
#include <bit>

namespace ds::framing {

static_assert(std::endian::native == std::endian::little);

inline constexpr std::array<char, 8> logMagic = {'D', 'S',  'L',  'O',
                                                 'G', '\r', '\n', '\x1a'};
inline constexpr uint32_t blockKind = 1, noteKind = 2, footerKind = 3;
inline constexpr uint64_t recordAlignment = 64;
static_assert(recordAlignment == columnAlignment);

struct Header {
  std::array<char, 8> magic = logMagic;
  uint32_t version = logFormatVersion;
  uint32_t kind = 0;
  /// Its own place, so that a log inside a block's data is not taken for one.
  uint64_t offset = 0;
  uint64_t headBytes = 0;
  uint64_t dataBytes = 0;
  uint64_t headChecksum = 0;
  uint64_t reserved = 0;
  uint64_t ownChecksum = 0;

  uint64_t expectedChecksum() const {
    return checksum({reinterpret_cast<const std::byte *>(this),
                     offsetof(Header, ownChecksum)});
  }
  uint64_t dataStart() const {
    return sizeof(Header) + alignUp(headBytes, recordAlignment);
  }
  uint64_t recordBytes() const { return dataStart() + dataBytes; }
};
static_assert(sizeof(Header) == recordAlignment);

inline uint64_t paddedDataBytes(const Block &block) {
  uint64_t total = 0;
  for (const Part &part : block.parts)
    total += paddedBytes(part);
  return total;
}

} // namespace ds::framing
