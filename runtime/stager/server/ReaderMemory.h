// A stager's own blocks of the steps that wait for live readers.
//
// Readers get them from where they are, and their taps are not released. So if
// this process dies, the taps still have them. A step that must leave its taps
// before it has been read is first logged, and copied.
#pragma once

#include "runtime/net/ReceiveBuffers.h"
#include "runtime/stager/protocol/Borrowings.h"
#include "runtime/stager/server/Peers.h"
#include "runtime/stager/server/ReaderLogs.h"
#include "runtime/stager/server/Storage.h"
#include "runtime/stager/server/WorkerThread.h"

namespace ds {

/// For the loop's thread.
class ReaderMemory {
public:
  ReaderMemory(const Config &config, Peers &peers, const Storage &storage,
               Mailbox &loop)
      : peers(peers), borrowings(config.tap.bufferBytes),
        buffers(config.staging.readerMemoryBytes),
        logs([&storage] { return storage.newLog(); }), moving("ds-hold", loop) {
  }

  // As in MemoryEffects.
  void hold(const OutputId &id, ServiceStep own,
            StagerEffects::Then<std::optional<uint64_t>> then);
  ServiceStep held(const OutputId &id) const { return *shares.at(id).own; }
  void hear(const stager_group::Published &result);
  void release(FinishedBlock block);
  void logUnread(StagerEffects::Then<> then);

  /// Null if it is not here. Its memory is valid for as long as it is held.
  std::shared_ptr<const ServiceStep> find(const std::string &service,
                                          int64_t step) const;
  /// The tap is waiting for its blocks, or has gone.
  void giveBack(PeerId tap);
  /// Releases the blocks that nothing depends on any more.
  void advance();

private:
  using StepId = Borrowings::StepId;
  enum class Work : uint8_t { NotBegun, Begun, Done };

  /// One service's part of a step.
  struct Share {
    std::shared_ptr<const ServiceStep> own;
    uint64_t cellBytes = 0;
    bool isMapped = false, isShown = false, isRead = false;
    Work logging = Work::NotBegun, copying = Work::NotBegun;
  };
  /// A step's blocks, in their taps.
  struct Loan {
    std::set<OutputId> users;
    /// Each block that has not been copied has it too, on whichever thread.
    std::shared_ptr<const void> pin = std::make_shared<char>();
    std::vector<FinishedBlock> blocks;
    uint64_t sizeBytes = 0;
    bool isDue = false, hasFailed = false;
  };

  void recall(const std::vector<StepId> &steps);
  void move(const OutputId &id);
  void
  log(const OutputId &id, const StagerEffects::Then<bool> &then = [](bool) {});
  void copy(const OutputId &id);
  void fail(const StepId &step, const Error &why);
  void stopUsing(const StepId &step, const OutputId &id);
  void forget(const OutputId &id, bool keepsLog);

  Peers &peers;
  std::map<OutputId, Share> shares;
  std::map<std::pair<std::string, int64_t>, OutputId> byServiceAndStep;
  std::map<StepId, Loan> loans;
  std::set<StepId> unused;   ///< Loans that wait only for their pins.
  bool hasHadToWait = false; ///< In logUnread().
  Borrowings borrowings;
  ReceiveBuffers buffers;
  ReaderLogs logs; ///< The thread's.
  WorkerThread moving;
};

} // namespace ds
