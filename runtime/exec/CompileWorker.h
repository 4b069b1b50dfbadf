// The compiler, in a process of its own: if it crashes or hangs on an operator,
// that one request fails and the next starts a new process.
#pragma once

#include "runtime/exec/CompileRequests.h"
#include "runtime/model/Service.h"
#include "runtime/net/Channel.h"
#include "runtime/support/ChildProcess.h"

#include <map>
#include <mutex>
#include <sys/types.h>

namespace ds {

/// One kernel for as many of some services as can run on a layout.
struct FusedKernel {
  std::vector<ServiceKey> services; ///< If none, there is no image.
  Bytes image;
  std::map<ServiceKey, Error> failures;
};

/// Any thread may call it; requests take turns.
class CompileWorker {
public:
  CompileWorker() = default;
  ~CompileWorker() { stop(); }

  Expected<CheckedProgram> check(const ServiceProgram &program);
  Expected<Bytes> specializer(const ServiceProgram &program);
  Expected<Bytes> schedule(const OperatorSource &source);
  /// `folded` and `tunings` each have one for each service, or are empty.
  FusedKernel fuse(const std::vector<ServiceRef> &services,
                   const Layout &layout, const Target &target,
                   const std::vector<ParamSet> &folded = {},
                   const std::vector<Tuning> &tunings = {});

  /// Fails the request that is under way, and all later ones.
  void abandon();

private:
  Expected<Bytes> call(const compile::Request &request);
  Expected<Bytes> exchange(ByteSpan request, Instant deadline);
  Status start(Instant deadline);
  /// Returns the status that the process ended with.
  int stop();

  std::mutex mutex;
  std::optional<Channel> channel;
  ChildProcess process;
  std::atomic<bool> isAbandoned = false;
};

} // namespace ds
