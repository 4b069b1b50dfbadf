#include "runtime/format/Checksum.h"

#include <new>

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace ds {

uint64_t checksum(ByteSpan bytes) {
  return XXH3_64bits(bytes.data(), bytes.size());
}

RunningChecksum::RunningChecksum() {
  static_assert(sizeof(XXH3_state_t) <= sizeof(state));
  XXH3_64bits_reset(new (state) XXH3_state_t());
}

void RunningChecksum::add(ByteSpan bytes) {
  XXH3_64bits_update(reinterpret_cast<XXH3_state_t *>(state), bytes.data(),
                     bytes.size());
}

uint64_t RunningChecksum::value() const {
  return XXH3_64bits_digest(reinterpret_cast<const XXH3_state_t *>(state));
}

} // namespace ds
