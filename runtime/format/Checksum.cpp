#include "runtime/format/Checksum.h"

#include "runtime/format/Avx2.h"

#include <new>

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace ds {

uint64_t checksum(ByteSpan bytes) {
#ifdef __x86_64__
  if (avx2::available())
    return avx2::checksum(bytes.data(), bytes.size());
#endif
  return XXH3_64bits(bytes.data(), bytes.size());
}

RunningChecksum::RunningChecksum() {
  static_assert(sizeof(XXH3_state_t) <= sizeof(state));
  XXH3_64bits_reset(new (state) XXH3_state_t());
}

void RunningChecksum::add(ByteSpan bytes) {
#ifdef __x86_64__
  if (avx2::available())
    return avx2::addToChecksum(state, bytes.data(), bytes.size());
#endif
  XXH3_64bits_update(reinterpret_cast<XXH3_state_t *>(state), bytes.data(),
                     bytes.size());
}

uint64_t RunningChecksum::value() const {
  return XXH3_64bits_digest(reinterpret_cast<const XXH3_state_t *>(state));
}

} // namespace ds
