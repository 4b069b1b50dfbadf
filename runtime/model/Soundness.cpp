#include "runtime/model/Soundness.h"

#include "runtime/support/Text.h"

#include <algorithm>

namespace ds {
namespace {

/// As in HDF5.
constexpr size_t maxParamDims = 32;

} // namespace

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
  return isSound(service.key) && isName(service.input) &&
         isSound(service.program) && isSound(service.params) &&
         (service.facts.empty() ||
          service.facts.size() == service.program.operators.size()) &&
         (service.place != Placement::Split ||
          service.headLength(service.splitAfter));
}

bool isSound(const PlannedService &planned) {
  return isSound(planned.key) && isSound(planned.params) &&
         planned.headParams <= planned.params.size();
}

bool isSound(const FieldEntry &entry) {
  return isSound(entry.field) && entry.ranges.components.size() ==
                                     FieldRanges(entry.field).components.size();
}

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

} // namespace ds
