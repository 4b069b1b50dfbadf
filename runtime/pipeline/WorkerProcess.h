// A worker, or an MPI job of them, as its manager sees it.
#pragma once

#include "runtime/pipeline/WorkItems.h"
#include "runtime/support/ChildProcess.h"
#include "runtime/support/Clock.h"

#include <poll.h>

namespace ds {

/// The worker ends at once when its input closes, as it does if this process is
/// killed. That reaches other hosts too, which a signal may not.
class WorkerProcess {
public:
  /// `launcher` starts `processes` of them, and may be empty if that is one.
  static Expected<std::unique_ptr<WorkerProcess>>
  start(std::vector<std::string> launcher, uint32_t processes,
        const WorkerSetup &setup);
  explicit WorkerProcess(FileDescriptor output)
      : output(std::move(output)), reader(this->output.get()) {}
  ~WorkerProcess();

  void send(const WorkItem &order) { unsent += toMessageLines(encode(order)); }
  /// Sends and receives what it can without waiting.
  std::optional<WorkResult> exchange();
  /// Ends it, with more force as time goes by; keep calling exitStatus().
  void abort(Instant now);
  bool isAborted() const { return abortedAt.has_value(); }
  /// As a shell would give it, once it has ended and all its reports are read.
  std::optional<int> exitStatus(Instant now);

  void addInterests(std::vector<pollfd> &interests) const;
  pid_t id() const { return number; }

private:
  ChildProcess process;
  pid_t number = 0;
  FileDescriptor input, output;
  MessageReader reader;
  std::string unsent;
  std::optional<int> status;
  std::optional<Instant> abortedAt;
  int lastSignal = 0;
};

} // namespace ds
