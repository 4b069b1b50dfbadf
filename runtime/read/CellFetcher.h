// Fetches cells from the stagers' memory, by shared memory or libfabric.
#pragma once

#include "runtime/net/Contact.h"
#include "runtime/net/FabricReader.h"
#include "runtime/net/SharedMemory.h"
#include "runtime/store/StoredField.h"

#include <future>
#include <map>
#include <unistd.h>

namespace ds::reading {

/// After this, a stager that has sent not even a heartbeat is given up.
inline constexpr Milliseconds longestSilence(60'000);

/// For one thread at a time.
class CellFetcher {
public:
  explicit CellFetcher(Contact contact) : contact(std::move(contact)) {}

  /// `to` gets the cells of `box`, packed, holes and all.
  Status fetch(const message::OpenHeld &step, const message::Described &holders,
               const StoredField &field, const Patch &box, std::byte *to);

private:
  struct Source {
    Channel channel;
    message::Outbox outbox;
    Block shared; ///< The outbox, if it is mapped.
    std::unique_ptr<FabricReader> fabric;

    /// Maps the outbox, or proves that it can be read.
    Status attach();
    std::future<Expected<Block>> pull(uint32_t slot, uint64_t sizeBytes,
                                      uint64_t checksum,
                                      Milliseconds patience) const;
  };
  /// What one slot is to carry.
  struct Load {
    std::vector<message::RankBox> boxes;
    std::vector<Patch> places; ///< Of each, in the whole field.
    uint64_t sizeBytes = 0;
  };
  using Unpack = std::function<void(const Load &, const std::byte *)>;

  static std::map<uint32_t, std::vector<Load>>
  divide(const message::Described &holders, const StoredField &field,
         const Patch &box);
  Expected<Source *> sourceOf(uint32_t stager);
  static Status carry(Source &source, message::WantCells request,
                      std::span<const Load> loads, const Unpack &unpack);

  Contact contact;
  std::map<uint32_t, Source> sources;
  pid_t owner = getpid();
  bool hasWarned = false;
};

} // namespace ds::reading
