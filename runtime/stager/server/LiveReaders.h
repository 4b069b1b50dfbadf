// A stager's part in store = "memory": it holds the steps, and answers their
// readers.
#pragma once

#include "runtime/stager/protocol/Followers.h"
#include "runtime/stager/server/Outboxes.h"
#include "runtime/stager/server/Peers.h"
#include "runtime/stager/server/ReaderMemory.h"
#include "runtime/stager/server/Storage.h"
#include "runtime/stager/server/WorkerThread.h"

namespace ds {

template <class Message>
inline constexpr bool isFromReader =
    stager_group::isOneOf<Message, message::Follow, message::Unfollow,
                          message::ListHeld, message::OpenHeld,
                          message::CloseHeld, message::WantOutbox,
                          message::WantCells>;

/// For the loop's thread.
class LiveReaders final : public MemoryEffects {
public:
  /// `writing` is the thread that has `storage`.
  LiveReaders(const StagingConfig &config, Peers &peers, Storage &storage,
              Mailbox &loop, WorkerThread &writing)
      : peers(peers), storage(storage), writing(writing),
        memory(std::make_shared<ReaderMemory>(config.readerMemoryBytes)),
        outboxes(config), copying("ds-hold", loop), serving("ds-serve", loop) {}

  void hear(PeerId reader, const message::Follow &request);
  void hear(PeerId reader, const message::Unfollow &);
  void hear(PeerId reader, const message::ListHeld &request);
  void hear(PeerId reader, const message::OpenHeld &request);
  void hear(PeerId reader, const message::CloseHeld &request);
  void hear(PeerId reader, const message::WantOutbox &request);
  void hear(PeerId reader, const message::WantCells &request);
  void readerGone(PeerId reader);
  /// Followers then look for its file.
  void notePublished(const note::Published &step);

  /// Returns the steps that have now been read by all.
  std::vector<OutputId> advance(Instant now);
  /// Tells the followers that the job is over. Returns whether they can still
  /// save a step from going to a file.
  bool beginEnding(bool areStepsComing);
  /// From now on steps go to files.
  void end() { hasEnded = true; }

private:
  using Blocks = std::shared_ptr<const std::vector<BlockRef>>;
  struct Shown {
    OutputId id;
    Storage::InMemory step;
    std::shared_ptr<const void> share;
  };
  struct LiveService {
    std::map<int64_t, Blocks> blocks; ///< This stager's own, by step.
    std::map<int64_t, Shown> shown;   ///< These are the lead's.
    Followers followers;
    std::map<PeerId, Instant> waiting; ///< Until when.
    uint64_t filed = 0;
  };
  struct Reader {
    std::string service; ///< That it follows, or has opened a step of.
    std::shared_ptr<SharedArena> attached;
  };

  void hold(ServiceStep own,
            StagerEffects::Then<std::optional<ServiceStep>> then) override;
  void letGo(const ServiceStep &held, bool mustKeep) override;
  void show(const OutputId &id, ServiceStep shares,
            std::vector<Outline> outlines,
            StagerEffects::Then<bool> then) override;
  void answer(PeerId follower, const LiveService &service);
  void wake(LiveService &service, Instant due = Instant::max());

  Peers &peers;
  Storage &storage;
  WorkerThread &writing;
  std::map<std::string, LiveService> services;
  std::map<PeerId, Reader> readers;
  bool isEnding = false, hasEnded = false;
  std::shared_ptr<ReaderMemory> memory;
  Outboxes outboxes;
  WorkerThread copying, serving;
};

} // namespace ds
