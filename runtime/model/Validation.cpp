#include "runtime/model/Validation.h"

#include "runtime/model/Encoding.h"
#include "runtime/model/Paths.h"
#include "runtime/support/Text.h"

#include <algorithm>

namespace ds {
namespace {

/// As in HDF5.
constexpr size_t maxParamDims = 32;

} // namespace

bool isName(const std::string &name) { return bool(checkName("", name)); }

bool isValid(const Field &field) {
  return field.components > 0 && checkFieldName(field.name);
}

bool isValid(const Param &param) {
  uint64_t sizeBytes = sizeOf(param.type);
  for (uint64_t extent : param.shape)
    if (__builtin_mul_overflow(sizeBytes, extent, &sizeBytes))
      return false;
  return param.shape.size() <= maxParamDims && sizeBytes == param.value.size();
}

bool isValid(const Slice::Range &range) {
  return range.step >= 1 && (range.start || !range.isIndex);
}

bool isValid(const Service &service) {
  // The first logs were written before services had facts.
  return isValid(service.key) && isName(service.input) &&
         isValid(service.program) && isValid(service.params) &&
         (service.facts.empty() ||
          service.facts.size() == service.program.operators.size()) &&
         (service.place != Placement::Split ||
          service.headLength(service.splitAfter));
}

bool isValid(const PlannedService &planned) {
  return isValid(planned.key) && isValid(planned.params) &&
         planned.headParams <= planned.params.size();
}

bool isValid(const FieldEntry &entry) {
  return isValid(entry.field) && entry.ranges.components.size() ==
                                     FieldRanges(entry.field).components.size();
}

bool isValid(const ParamSet &params) { return areValid(params); }

bool isValid(const Layout &layout) {
  return std::ranges::all_of(layout, [](const StridedField &each) {
    return isValid(each.field) && each.space.dims <= maxDims &&
           each.decoding.missingValues <= maxMissingValues;
  });
}

bool isValid(const ServiceProgram &program) {
  return areValid(program.slice.ranges) &&
         (program.group.empty() || isName(program.group)) &&
         std::ranges::all_of(program.operators, isName, &OperatorSource::name);
}

bool isValid(const ServiceKey &key) { return isName(key.name); }

bool isValid(const Plan &plan) { return areValid(plan.services); }

bool isValid(const Attribute &attribute) {
  return checkAttributeName(attribute.name) &&
         attribute.value.size() % sizeOf(attribute.type) == 0;
}

} // namespace ds
