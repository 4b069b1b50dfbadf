// Makes a service of what `ds push` sent, and checks it before any tap hears of
// it.
#pragma once

#include "runtime/exec/CompileWorker.h"
#include "runtime/net/Messages.h"

namespace ds {

/// The job as it was when the push came.
struct PushContext {
  ServiceRef replaced; ///< Null for a new service.
  std::string input;
  std::vector<Layout> layouts; ///< Those seen on that stream.
  bool sync = true;
  double overhead = 0;
};

/// The stream that a push is for. `streams` are those that the job knows.
Expected<std::string> chooseInput(const message::Push &push,
                                  const ServiceRef &replaced,
                                  const std::vector<std::string> &streams);

/// A replacement keeps its predecessor's settings, and those of its configured
/// params and bindings that the new operators still have.
Expected<Service> checkPush(const message::Push &push,
                            const PushContext &context, CompileWorker &compiler,
                            std::string &warnings);

} // namespace ds
