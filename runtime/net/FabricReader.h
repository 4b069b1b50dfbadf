// The stager's end of a pull over libfabric.
#pragma once

#include "runtime/net/Messages.h"
#include "runtime/support/Clock.h"
#include "runtime/support/Files.h"

#include <atomic>

namespace ds {

/// Reads blocks from many taps at once, on a thread of its own.
class FabricReader {
public:
  struct Pull {
    uint64_t peer = 0; ///< The caller's name for the tap.
    Bytes peerAddress;
    Block block;
    std::vector<message::Extent> extents;
    /// A dead peer gives no error, so this long without progress is one.
    Milliseconds patience{};
    /// Called on the reader's thread, with the block's columns filled in and
    /// checked.
    std::function<void(Expected<Block>)> done;
    uint64_t id = 0; ///< The caller's name for the pull.
    uint64_t allowedBytes = UINT64_MAX;
    /// Called likewise each time that those have landed, if there are more.
    std::function<void(uint64_t landedBytes)> paused;
    /// If there is one, the block passes through a few megabytes of memory into
    /// a scratch file there, and its parts come back mapped.
    Path scratchFolder;
    /// If there is one, it is increased as the pieces land.
    std::shared_ptr<std::atomic<uint64_t>> landedBytes;
    bool isGentle = false; ///< It keeps within the reader's PullWindow.
  };

  /// The endpoint is opened by the thread; if that fails, every pull does.
  /// Up to `maxIdleBytes` of blocks' memory is kept for later ones.
  static std::unique_ptr<FabricReader> start(const std::string &address,
                                             const std::string &provider,
                                             uint64_t maxIdleBytes);
  virtual ~FabricReader() = default;

  virtual void pull(Pull request) = 0;
  /// Sets a pull's `allowedBytes`, which may not fall, and `isGentle`.
  virtual void allow(uint64_t id, uint64_t totalBytes, bool isGentle) = 0;
  /// Fails the peer's unfinished pulls now, and frees its address.
  virtual void forget(uint64_t peer) = 0;
};

} // namespace ds
