// A stager's part in store = "memory": it holds the steps, and answers their
// readers.
#pragma once

#include "runtime/journal/RunHistory.h"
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
  LiveReaders(const Config &config, Peers &peers, Storage &storage,
              Mailbox &loop, WorkerThread &writing)
      : peers(peers), storage(storage), writing(writing),
        limitBytes(config.staging.readerMemoryBytes),
        memory(config, peers, storage, loop), outboxes(config.staging),
        serving("ds-serve", loop) {}

  void hear(PeerId reader, const message::Follow &request);
  void hear(PeerId reader, const message::Unfollow &);
  void hear(PeerId reader, const message::ListHeld &request);
  void hear(PeerId reader, const message::OpenHeld &request);
  void hear(PeerId reader, const message::CloseHeld &request);
  void hear(PeerId reader, const message::WantOutbox &request);
  void hear(PeerId reader, const message::WantCells &request);
  /// The lead's, for the followers of the stagers before it.
  void takeOver(const RunHistory &history);
  void readerGone(PeerId reader);
  /// The tap is waiting for its blocks, or has gone.
  void giveBack(PeerId tap) { memory.giveBack(tap); }
  /// Followers then look for its file.
  void notePublished(const note::Published &step);

  /// Returns what the stagers are to hear of the steps that have been read.
  std::vector<stager_group::Published> advance(Instant now);
  /// Tells the followers that the job is over. Returns whether they can still
  /// save a step from going to a file.
  bool beginEnding(bool areStepsComing);
  /// From now on steps go to files, unless they have been read. Returns as
  /// advance() does.
  std::vector<stager_group::Published> end();

private:
  struct Shown {
    OutputId id;
    Storage::InMemory step;
    uint32_t readers = 0;
    uint64_t turn = 0; ///< Its place in `kept`.

    int64_t number() const { return step.summary.step; }
  };
  /// The lead's.
  struct LiveService {
    std::map<int64_t, Shown> shown;
    Followers followers;
    std::map<PeerId, Instant> waiting; ///< Until when.
    uint64_t filed = 0;
    size_t seatsNoted = 0;
  };
  struct Reader {
    std::string service; ///< That it follows, or has opened a step of.
    std::shared_ptr<SharedArena> attached;
  };

  void hold(const OutputId &id, ServiceStep own,
            StagerEffects::Then<std::optional<uint64_t>> then) override {
    memory.hold(id, std::move(own), std::move(then));
  }
  ServiceStep held(const OutputId &id) const override {
    return memory.held(id);
  }
  void hear(const stager_group::Published &result) override {
    memory.hear(result);
  }
  void release(FinishedBlock block) override {
    memory.release(std::move(block));
  }
  void logUnread(StagerEffects::Then<> then) override {
    memory.logUnread(std::move(then));
  }
  void show(const OutputId &id, ServiceStep shares,
            std::vector<Outline> outlines, uint64_t heldBytes,
            StagerEffects::Then<bool> then) override;
  void announce(const ServiceRef &version, Shown made,
                const StagerEffects::Then<bool> &then);
  /// Drops steps that have been read, if that makes room.
  bool reserve(uint64_t sizeBytes);
  void drop(const Shown &step);
  void remove(LiveService &service, int64_t step);
  void answer(PeerId follower, const LiveService &service);
  void wake(LiveService &service, Instant due = Instant::max());

  Peers &peers;
  Storage &storage;
  WorkerThread &writing;
  std::map<std::string, LiveService> services;
  std::map<PeerId, Reader> readers;
  bool isEnding = false, hasEnded = false;
  /// The lead counts for all: no stager has more than `usedBytes`.
  const uint64_t limitBytes;
  uint64_t usedBytes = 0, turns = 0;
  /// The steps that have been read, and stay for a reader who may yet come.
  std::map<uint64_t, const Shown *> kept;
  std::vector<stager_group::Published> news;
  ReaderMemory memory;
  Outboxes outboxes;
  WorkerThread serving;
};

} // namespace ds
