#include "runtime/format/Soundness.h"

#include "runtime/format/Text.h"

#include <algorithm>

namespace ds {
namespace {

/// As in HDF5.
constexpr size_t maxParamDims = 32;

bool isName(const std::string &name) { return bool(checkName("", name)); }

bool isSound(const Field &field) {
  return field.components > 0 && isName(field.name);
}

bool isSound(const Param &param) {
  uint64_t sizeBytes = sizeOf(param.type);
  for (uint64_t extent : param.shape)
    if (__builtin_mul_overflow(sizeBytes, extent, &sizeBytes))
      return false;
  return param.shape.size() <= maxParamDims && sizeBytes == param.value.size();
}

bool isSound(const Slice::Range &range) {
  return range.step >= 1 && (range.start || !range.isIndex);
}

bool isSound(const Service &service) {
  // The first logs were written before services had facts.
  return ds::isSound(service.key) && isName(service.input) &&
         ds::isSound(service.program) && ds::isSound(service.params) &&
         (service.facts.empty() ||
          service.facts.size() == service.program.operators.size()) &&
         (service.place != Placement::Split ||
          service.headLength(service.splitAfter));
}

bool isSound(const PlannedService &planned) {
  return ds::isSound(planned.key) && ds::isSound(planned.params) &&
         planned.headParams <= planned.params.size();
}

bool isSound(const note::Change &change) {
  return isSound(change.planned) && ds::isSound(change.assigned) &&
         std::ranges::all_of(
             change.earlierParams,
             [](const ParamSet &params) { return ds::isSound(params); }) &&
         (!change.added || isSound(*change.added)) &&
         (!change.undo || !change.undo->planned ||
          (change.undo->service && isSound(*change.undo->service) &&
           isSound(*change.undo->planned) &&
           ds::isSound(change.undo->overwritten)));
}

bool isSound(const FieldEntry &entry) {
  return isSound(entry.field) && entry.ranges.components.size() ==
                                     FieldRanges(entry.field).components.size();
}

template <class T>
bool areSound(const std::vector<T> &items) {
  return std::ranges::all_of(items,
                             [](const T &item) { return isSound(item); });
}

struct NoteCheck {
  bool operator()(const note::RunBegan &began) const {
    return areSound(began.services);
  }
  bool operator()(const note::Switched &switched) const {
    return isName(switched.stream) && areSound(switched.changes) &&
           (!switched.plan || ds::isSound(*switched.plan)) &&
           std::ranges::all_of(switched.upcoming, *this);
  }
  bool operator()(const note::Counted &output) const {
    return isName(output.stream) && output.step >= 0;
  }
  bool operator()(const note::Settled &settled) const {
    return isName(settled.stream) && settled.ranks > 0 &&
           settled.ranks <= maxRanks;
  }
  bool operator()(const note::Specialized &result) const {
    return ds::isSound(result.service) && ds::isSound(result.params);
  }
  bool operator()(const note::Published &step) const {
    return ds::isSound(step.service);
  }
  bool operator()(const note::Configured &launch) const {
    return launch.ranks > 0 && launch.ranks <= maxRanks;
  }
  bool operator()(const StepEntry &entry) const {
    return isName(entry.service) && areSound(entry.fields) &&
           areSound(entry.attributes);
  }
  bool operator()(const auto &) const { return true; }
};

} // namespace

bool isSound(const ParamSet &params) { return areSound(params); }

bool isSound(const Layout &layout) {
  return std::ranges::all_of(layout, [](const StridedField &each) {
    return isSound(each.field) && each.space.dims <= maxDims;
  });
}

bool isSound(const ServiceProgram &program) {
  return areSound(program.slice.ranges) &&
         std::ranges::all_of(program.operators, isName, &OperatorSource::name);
}

bool isSound(const ServiceKey &key) { return isName(key.name); }

bool isSound(const Plan &plan) { return areSound(plan.services); }

bool isSound(const Attribute &attribute) {
  return isName(attribute.name) &&
         attribute.value.size() % sizeOf(attribute.type) == 0;
}

bool isSound(const BlockEntry &entry) {
  return isName(entry.stream) && entry.step >= 0 && entry.rank >= 0 &&
         entry.rank < entry.ranks && entry.ranks <= maxRanks;
}

bool isSound(const note::Note &entry) { return std::visit(NoteCheck(), entry); }

} // namespace ds
