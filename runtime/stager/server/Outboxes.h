// The memory through which live readers get their cells: a few megabytes for
// each, whatever it reads. So a reader that stops holds nothing else.
#pragma once

#include "runtime/config/Config.h"
#include "runtime/net/FabricSource.h"
#include "runtime/net/SharedMemory.h"
#include "runtime/stager/group/StagerGroupMessages.h"

namespace ds {

/// For one thread.
class Outboxes {
public:
  explicit Outboxes(const StagingConfig &config) : config(config) {}

  struct Opened {
    message::Outbox answer;
    std::shared_ptr<SharedArena> toAttach; ///< Null for libfabric.
  };
  /// `localAddress` is our end of the reader's connection.
  Opened open(PeerId reader, const message::WantOutbox &wanted,
              const std::string &localAddress);
  message::Cells fill(PeerId reader, std::span<const BlockRef> blocks,
                      const message::WantCells &wanted);
  void close(PeerId reader);

private:
  struct Outbox {
    std::shared_ptr<SharedArena> arena;
    SharedArena::Range range;
    FabricSource *fabric = nullptr;
  };

  Status expose(Outbox &outbox, const std::string &localAddress,
                uint32_t attempt, message::Outbox &answer);

  const StagingConfig &config;
  std::map<PeerId, Outbox> outboxes;
  /// By local address and provider. They go before the memory that they expose.
  std::map<std::pair<std::string, std::string>, std::unique_ptr<FabricSource>>
      sources;
};

} // namespace ds
