// Drives a TapProtocol with a real socket, buffer and progress thread. Any
// thread may call it, and every wait in it has a deadline.
#pragma once

#include "runtime/config/Config.h"
#include "runtime/net/Contact.h"
#include "runtime/net/FabricSource.h"
#include "runtime/sched/Phases.h"
#include "runtime/tap/BufferPool.h"
#include "runtime/tap/Outbox.h"
#include "runtime/tap/TapProtocol.h"

#include <atomic>
#include <condition_variable>
#include <thread>

namespace ds {

enum class Hint : uint8_t { ComputeBegins, ComputeEnds, Iteration };

class StagerLink {
public:
  /// What a link needs of its tap, which must outlive it.
  struct Owner {
    TapLog &log; ///< For the blocks that no stager takes.
    /// Called on the link's own thread, once the stager is gone and its blocks
    /// are logged.
    std::function<void()> onLost;
    /// Called with the stager's run, once the tap is admitted to it and before
    /// the link may use the log.
    std::function<Status(const std::string &)> onAdmitted;
  };

  /// `hello` says who the tap is; the rest of it is filled in here.
  static Expected<std::unique_ptr<StagerLink>>
  start(StagerConnection connection, const Config &config, message::Hello hello,
        Owner owner);
  StagerLink(Channel channel, BufferPool pool,
             std::unique_ptr<FabricSource> fabric, bool sameHost,
             const message::Hello &hello, Owner owner);
  ~StagerLink();

  bool attached() const;
  bool sharesMemory() const { return isMemoryShared; }
  bool sameHost() const { return isSameHost; }

  /// Absent if the stager is gone.
  std::optional<message::Opened>
  open(const std::string &stream,
       std::optional<message::Progress> progress = {});
  /// The tap logs from now on.
  void abandon(const std::string &why);
  /// Waits, within limits, for the next output's kernel and params.
  TapWork claim(const std::string &stream, const Layout &layout, int64_t step,
                bool awaitsKernel);
  /// As TapProtocol's, waited for. If `service` is named, its params are in it.
  Expected<Plan> settledPlan(const std::string &stream,
                             const std::string &service);
  void signal(message::Signal signal);

  /// Absent if the buffer is full or the stager is gone. With `wait`, a full
  /// buffer is waited on for as long as the stager keeps releasing blocks.
  std::optional<BufferPool::Lease> acquire(const BufferPool::Need &need,
                                           bool wait);
  bool couldEverHold(const BufferPool::Need &need) const;
  void giveBack(const BufferPool::Lease &lease);
  /// If it holds blocks of a stream that `isLive`, which may be waiting only
  /// for readers, asks for them back. Returns false if it holds none, or if
  /// none has been released since it last asked.
  bool recall(const std::function<bool(const std::string &)> &isLive);
  /// Takes over a block whose columns lie in `lease` and `loans`. Fails only if
  /// the stager has gone and the log cannot be written.
  Status offer(Block block, const BufferPool::Lease &lease,
               std::span<const BufferPool::Lease> loans = {});
  /// Tells the stager of a block that is in the log, or was dropped.
  void announce(Block block, message::Location location);
  void offerAgain(message::Offer offer);
  uint64_t skippedOutputs(const std::string &stream) const;
  /// Makes known the layouts that the stream had under the tap's last link.
  void recallLayouts(const std::string &stream, int64_t lastStep,
                     const StagerLink &last);

  /// Until this is called, or the stager asks, hints cost nothing.
  void reportPhases();
  bool reportsPhases() const { return isReportingPhases; }
  /// Once the application has marked a phase itself, inferred ones are ignored.
  void hint(Hint event, bool isInferred = false);
  /// Waits until the blocks offered so far are stored, here if need be.
  Status flush();
  /// The same, without waiting for the stager.
  Status logHeldBlocks() { return logUnstored(); }
  /// Returns whether the stager has noted the report.
  bool sayGoodbye(const note::TapReport &report);
  uint64_t blocksLogged() const;
  uint64_t blocksReleased() const;

private:
  using Lock = std::unique_lock<std::mutex>;

  void makeProgress();
  Status exchange(Lock &lock);
  void linkKernel(const message::KernelReady &ready, Lock &lock);
  void sendOutgoing();
  void reuseReleased();
  Instant correctPhases();
  void detach(const std::string &why);
  void waitWhileReleasing(Lock &lock, const std::function<bool()> &done);
  Status logUnstored(uint64_t lastId = UINT64_MAX, bool onlyTooLate = false);

  const bool isSameHost, isMemoryShared;
  const Milliseconds timeout;
  const int32_t rank;
  const uint64_t writer;
  TapLog &log;
  const std::function<void()> onLost;
  /// Held while logging, before `mutex`, so that no block is logged twice.
  std::mutex loggingMutex;

  mutable std::mutex mutex;
  std::condition_variable changed;
  TapProtocol protocol;
  Outbox outbox{log};
  Status sending; ///< The progress thread gives the stager up if it has failed.
  /// These three go when the stager does.
  std::optional<Channel> channel;
  std::optional<BufferPool> pool;
  std::unique_ptr<FabricSource> fabric;
  PhaseTracker phases;
  std::atomic<bool> isReportingPhases = false;
  bool marksOwnPhases = false;
  uint64_t lastOfferedId = 0;
  uint64_t loggedCount = 0;
  /// The stager's headway when a wait last ran out.
  std::optional<uint64_t> stuckAt;
  std::optional<uint64_t> recalledAt; ///< A count of releases.
  bool stopping = false;

  Doorbell doorbell;
  std::thread progress;
};

} // namespace ds
