#include "runtime/support/Checksum.h"

#include "runtime/support/LineHash.h"

#include <algorithm>
#include <new>

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace ds {

uint64_t checksum(ByteSpan bytes) {
  if (simd::available())
    return simd::checksum(bytes.data(), bytes.size());
  return XXH3_64bits(bytes.data(), bytes.size());
}

uint64_t copyWithChecksum(ByteSpan bytes, std::byte *to, bool streams) {
  if (simd::available()) {
    constexpr size_t lineBytes = 64, prefetchAheadBytes = 2048,
                     streamAlignment = 16;
    size_t lines = bytes.size() / lineBytes;
    simd::LineHash hash;
    simd::startLineHash(hash);
    streams &= reinterpret_cast<uintptr_t>(to) % streamAlignment == 0;
    simd::copyAndHash(hash, to, bytes.data(), lines,
                      (streams ? bytes.data() : to) + prefetchAheadBytes,
                      streams);
    std::ranges::copy(bytes.subspan(lines * lineBytes), to + lines * lineBytes);
    return simd::finishLineHash(hash, bytes.data(), bytes.size());
  }
  std::ranges::copy(bytes, to);
  return checksum(bytes);
}

RunningChecksum::RunningChecksum() {
  static_assert(sizeof(XXH3_state_t) <= sizeof(state));
  XXH3_64bits_reset(new (state) XXH3_state_t());
}

void RunningChecksum::add(ByteSpan bytes) {
  if (simd::available())
    return simd::addToChecksum(state, bytes.data(), bytes.size());
  XXH3_64bits_update(reinterpret_cast<XXH3_state_t *>(state), bytes.data(),
                     bytes.size());
}

uint64_t RunningChecksum::value() const {
  return XXH3_64bits_digest(reinterpret_cast<const XXH3_state_t *>(state));
}

} // namespace ds
