// Memory for pulled blocks. Faulting in fresh pages takes longer than the pull
// that fills them, so a block's memory is kept for a later one.
#pragma once

#include "runtime/support/Files.h"

#include <list>
#include <mutex>

namespace ds {

/// What it keeps idle and in use together is never more than has been in use at
/// once. Any thread may let a buffer go, even after this has gone.
class ReceiveBuffers {
public:
  explicit ReceiveBuffers(uint64_t maxIdleBytes) {
    idle->maxBytes = maxIdleBytes;
  }

  Expected<Mapping> take(uint64_t sizeBytes);
  /// The memory under what take() has returned, which outlasts it if it is kept
  /// for a later block. Holding it keeps it mapped, but does not delay reuse.
  static Mapping memoryUnder(const Mapping &taken);

private:
  struct Buffer {
    Mapping memory;
    uint64_t capacityBytes = 0;
    uint64_t touchedBytes = 0;
  };
  struct Idle {
    std::mutex mutex;
    std::list<Buffer> buffers; ///< The longest idle last.
    uint64_t sizeBytes = 0, maxBytes = 0;

    void add(const Buffer &buffer);
    Buffer remove(std::list<Buffer>::iterator buffer);
  };

  /// The deleter of a buffer that is in use.
  struct Return {
    Buffer buffer;
    std::weak_ptr<Idle> pool;

    void operator()(std::byte *) const;
  };

  std::optional<Buffer> reuse(uint64_t sizeBytes);

  std::shared_ptr<Idle> idle = std::make_shared<Idle>();
};

} // namespace ds
