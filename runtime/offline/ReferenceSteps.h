// The steps that `ds apply --like` follows, and how each was made.
#pragma once

#include "runtime/config/Config.h"
#include "runtime/exec/CompileWorker.h"
#include "runtime/offline/ApplyInputs.h"

namespace ds {

struct ReferenceStep {
  /// Steps that one version made share it. It never specializes.
  ServiceRef service;
  ParamSet params;
  std::vector<int32_t> ranks; ///< Those that it has blocks of, in order.
  std::vector<int32_t> missingRanks;
  uint64_t seen = 0;

  /// Changes if what is made of an input would, the service aside.
  uint64_t fingerprint() const;
};

using ReferenceSteps = std::map<int64_t, ReferenceStep>;

/// `like` is a step file or a service's folder. The services take their
/// compression, and any name, from `settings`.
Expected<ReferenceSteps> readReferenceSteps(const Path &like,
                                            const ServiceConfig &settings,
                                            CompileWorker &compiler);

/// Those of the request's steps that have a reference. What is left out, on
/// either side, is added to `warnings`.
Expected<std::vector<InputStep>>
findInputsLike(const Path &like, const ReferenceSteps &references,
               InputRequest request, std::vector<std::string> &warnings);

} // namespace ds
