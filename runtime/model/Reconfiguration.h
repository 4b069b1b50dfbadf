// A change to a running service, other than to its code.
#pragma once

#include "runtime/model/Service.h"

namespace ds {

/// What is absent stays as it is.
struct Reconfiguration {
  enum class Action : uint8_t {
    Set,
    Pause,
    Resume,
    Remove,
    RollBack,
    Last = RollBack
  };

  std::string service;
  Action action = Action::Set;
  std::vector<ParamAssignment> params;
  std::optional<Place> place;
  std::optional<double> overhead;
  std::optional<NumberRanges> ranks, steps;
  std::optional<uint32_t> every, history;
  /// With Resume: it pauses again after this many of the stream's outputs.
  std::optional<uint32_t> outputs;
  DS_WIRE(service, action, params, place, overhead, ranks, steps, every,
          history, outputs)
};

} // namespace ds
