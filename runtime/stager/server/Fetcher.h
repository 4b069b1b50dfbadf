// Fetches a block's records from wherever its tap has them, and checks them.
#pragma once

#include "runtime/net/FabricReader.h"
#include "runtime/net/SharedMemory.h"
#include "runtime/stager/protocol/StagerEffects.h"
#include "runtime/stager/server/WorkerThread.h"

namespace ds {

class Fetcher {
public:
  using Done = std::function<void(Expected<BlockRef>)>;

  /// Checksums are verified on `checker`. Taps' logs are in `runFolder`. A
  /// block of more than `memoryBytes` is never resident whole.
  Fetcher(WorkerThread &checker, Path runFolder, uint64_t memoryBytes)
      : checker(checker), runFolder(std::move(runFolder)),
        memoryBytes(memoryBytes) {}

  /// `localAddress` is our end of the tap's connection, and `arena` the
  /// descriptor that came with its Hello.
  Status addTap(PeerId tap, const message::Hello &hello,
                const std::string &localAddress, FileDescriptor arena);
  /// Its shared memory and log can still be read; its fabric endpoint cannot.
  void tapLeft(PeerId tap);
  /// Lets go of the memory of taps that have left and are no longer `needed`.
  void forgetDeparted(const std::function<bool(PeerId)> &needed);

  /// How much of a pull over libfabric may be read, and whom to tell once it
  /// has been.
  struct Pace {
    Allowed allowed;
    std::function<void(uint64_t landedBytes)> paused; ///< On any thread.
  };

  /// `done` is called on the loop.
  void pull(PeerId tap, Block block, const message::Location &location,
            Pace pace, Done done);
  void allow(PeerId tap, Allowed allowed);
  bool usesFabric(PeerId tap) const { return !sources.at(tap).arena; }
  uint64_t bytesPulledFrom(PeerId tap) const {
    return *sources.at(tap).landedBytes;
  }
  /// Reads the sample of a `client` that is no tap yet, and answers on the
  /// loop.
  void probe(PeerId client, const message::Probe &request,
             const std::string &localAddress,
             std::function<void(message::ProbeReply)> done);
  void peerClosed(PeerId peer);

  uint64_t sharedMemoryBytes() const { return sharedBytes; }
  uint64_t fabricBytes() const { return readBytes; }

private:
  struct Source {
    message::Hello hello;
    std::optional<SharedArenaReader> arena;
    FabricReader *fabric = nullptr;
    std::shared_ptr<std::atomic<uint64_t>> landedBytes =
        std::make_shared<std::atomic<uint64_t>>();
  };

  FabricReader &readerFor(const std::string &localAddress,
                          const std::string &provider);
  void verify(Expected<Block> block, Done done);

  WorkerThread &checker;
  Path runFolder;
  uint64_t memoryBytes;
  std::map<PeerId, Source> sources;
  std::set<PeerId> departed;
  /// Their addresses are kept, in case they go on as taps.
  std::map<PeerId, FabricReader *> probed;
  /// By local address and provider.
  std::map<std::pair<std::string, std::string>, std::unique_ptr<FabricReader>>
      readers;
  uint64_t sharedBytes = 0, readBytes = 0;
};

} // namespace ds
