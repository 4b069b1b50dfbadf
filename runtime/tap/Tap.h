// One rank's tap. Tap::write is where a block's journey starts.
#pragma once

#include "runtime/device/Devices.h"
#include "runtime/jit/Outputs.h"
#include "runtime/journal/LastStep.h"
#include "runtime/journal/TrackStore.h"
#include "runtime/tap/ContactWatch.h"
#include "runtime/tap/HeldWindows.h"
#include "runtime/tap/Lasting.h"
#include "runtime/tap/Loans.h"
#include "runtime/tap/ResendQueue.h"
#include "runtime/tap/StagerLink.h"

#include <atomic>

#include <shared_mutex>

namespace ds {

/// How far a stream has come on this rank, and what it has been lent.
struct StreamPosition {
  std::string name;
  ResendQueue *resendQueue = nullptr; ///< The tap's.
  int64_t lastStep = -1;
  std::unique_ptr<Devices> devices;
  uint64_t lender = 0; ///< Which of the tap's links made the loans.
  size_t lastFields = 0;
  Loans loans;
  Lasting lasting;
  Status windowsStored;     ///< For the step that is being written.
  Device *device = nullptr; ///< Likewise, if it is to do any work.
  Instant began;
  std::optional<Instant> lastEnded;
};

class Tap {
public:
  Tap(Config config, int32_t rank, int32_t ranks);
  ~Tap() { watch.stop(); }

  /// Finds the stager, or starts a log and keeps looking.
  Status start();
  Expected<StreamPosition> open(const std::string &stream);
  Expected<std::byte *> lend(StreamPosition &stream, uint64_t sizeBytes);
  /// Once this returns, the step's arrays are no longer needed, and the loans
  /// have ended.
  Status write(StreamPosition &stream, OpenStep &&step);
  Status flush();
  Status finish();

  void signal(const std::string &event);
  /// See TapProtocol. Absent if the tap has never had a stager.
  std::optional<Expected<Plan>> settledPlan(const std::string &stream,
                                            const std::string &service);

  LastSteps lastStepsOf(const StreamPosition &stream) const;

  int32_t ownRank() const { return rank; }

  void hint(Hint event);

  void addBlockedTime(Clock::duration time) {
    blockedNs += std::chrono::nanoseconds(time).count();
  }

private:
  using Link = std::unique_ptr<StagerLink>;

  // In TapAttachment.cpp.
  Expected<Link> startLink(Expected<StagerConnection> connection, bool isLate);
  /// For ds_init. If the stagers are making way for this launch's, it waits for
  /// those. `tried` is the last contact file that it looked at.
  Expected<Link> joinRun(ContactWatch::Stamp &tried);
  Status enterRun(const std::string &name);
  void adopt(Link started);
  /// Offers a stager that is new, or is back, all that it has missed.
  ContactWatch::Verdict attach(bool isRetry);
  ContactWatch::Verdict catchUp(StagerLink &fresh, const std::string &joined);
  ContactWatch::Verdict stayWithLog(const std::string &why,
                                    ContactWatch::Verdict verdict);
  /// Takes `attachment`, for a call that may use the stream's loans.
  std::shared_lock<std::shared_mutex> hold(StreamPosition &stream);

  Status route(Block block, const BlockInput &input, StreamPosition &stream);
  /// Gives the block its parts, with no columns yet.
  BufferPool::Need describeParts(Block &block, const BlockInput &input,
                                 const TapWork &work, const Loans &loans,
                                 uint64_t roomBytes);
  /// Runs the work's kernel, if it has one. Absent if the block must take the
  /// next route down.
  std::optional<Status> offer(Block block, const BlockInput &input,
                              const TapWork &work, StreamPosition &stream);
  unsigned threads() const;
  /// False if a service faults.
  bool filter(Block &block, const BlockInput &input, const TapWork &work,
              Device *device, uint64_t roomBytes,
              PartialWriters &writers) const;
  /// Before the block leaves. A failure goes to `stream`, and stops nothing.
  void storeWindows(const Block &block, StreamPosition &stream);
  Status writeToLog(Block block, const BlockInput &input, bool withGhosts,
                    const StreamPosition &stream);
  bool mayReadGhosts(const std::string &stream) const;
  void drop(Block block);
  bool isCheckpoint(const std::string &stream) const;
  bool syncs() const;

  const Config config;
  const OutputFolder output;
  const bool alwaysAwaitsKernel = jobVariable("DS_AWAIT_KERNEL") == "1";
  const int32_t rank, ranks;
  const uint64_t writer;
  note::Configured configured;
  std::string run; ///< Empty until a stager has admitted it to one.

  const std::shared_ptr<DeviceBudget> deviceBudget =
      std::make_shared<DeviceBudget>();
  std::optional<TapLog> log;
  HeldWindows windows{output, rank, syncs()};
  /// In memory, they take up to five times as much as in their files.
  mutable TrackStore tracks{output.state(), config.tap.bufferBytes / 8};

  /// Calls share it, and attach() takes it to change the run, the log and the
  /// link.
  std::shared_mutex attachment;
  std::condition_variable_any relinked;
  std::map<std::string, ResendQueue> resendQueues;
  uint64_t linksMade = 0, fruitlessLinks = 0;
  /// The link for which a wait for a successor was in vain.
  std::atomic<uint64_t> awaitedInVain = 0;
  std::string lastComplaint;
  std::mutex smallMutex; ///< For new trails and signals, under `attachment`.
  std::vector<message::Signal> unheardSignals;

  std::atomic<uint64_t> blocks = 0, logged = 0, dropped = 0, blockedNs = 0;
  std::atomic<int64_t> lastStep = -1; ///< Of any stream.
  bool hasLostASignal = false;
  ContactWatch watch{output.contact(), ranks,
                     [this](bool isRetry) { return attach(isRetry); }};
  Link link; ///< Last, since its thread uses the rest.
};

} // namespace ds
