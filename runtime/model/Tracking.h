// `track`: a service goes on keeping each record that it has kept once.
//
// The ids so far are too many to travel with plans, so they are in files, and a
// hidden param names the newest. Each output's new ids reach `specialize` with
// its features. The next output must wait for that, and so has a lag of 1.
#pragma once

#include "runtime/model/Features.h"
#include "runtime/model/Params.h"
#include "runtime/model/Selection.h"

namespace ds {

struct Tracking {
  std::string id;     ///< A field.
  NumberRanges steps; ///< Those that select.
  DS_WIRE(id, steps)
};

/// The operator that stands for `track`, at the end of the chain.
inline constexpr const char *trackerName = "ds-track";

/// What the kernel is told of each record.
enum class Standing : uint8_t {
  Candidate,
  Tracked,
  PassedOver ///< It is not tracked, and this step does not select.
};

/// The value of the hidden param.
struct TrackState {
  /// Names the file with the newest ids; 0 if there are none.
  uint64_t link = 0;
  /// `specialize` has run on this output's trial. The records that are selected
  /// are known only after the second pass, and have yet to be entered.
  bool awaitsArrivals = false;

  /// It is stored as a double.
  static constexpr uint64_t linkMask = (uint64_t{1} << 53) - 1;

  Param asParam() const;
  static bool isHeldBy(const Param &param) { return param.op == trackerName; }
  /// As at the start, if the service tracks nothing.
  static TrackState in(const ParamSet &params);
};

/// The last of a block's features, which has its newly selected records.
Feature arrivalsFeature(Arrivals arrivals = {});

} // namespace ds
