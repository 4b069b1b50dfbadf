#include "runtime/model/Tracking.h"

#include <array>

namespace ds {

Param TrackState::asParam() const {
  std::array values = {double(link), double(awaitsArrivals)};
  return {.op = trackerName,
          .name = "state",
          .shape = {values.size()},
          .value = copyBytes(values.data(), sizeof(values)),
          .recalls = Recalled()};
}

TrackState TrackState::in(const ParamSet &params) {
  if (params.empty() || !isHeldBy(params.back()))
    return {};
  std::vector<double> values = valuesOf(params.back());
  if (values.size() != 2 || !(values[0] >= 0 && values[0] <= linkMask))
    return {};
  return {uint64_t(values[0]), values[1] != 0};
}

Feature arrivalsFeature(Arrivals arrivals) {
  Feature feature{.op = trackerName, .name = "arrivals"};
  feature.elements.emplace_back().arrivals = std::move(arrivals);
  return feature;
}

} // namespace ds
