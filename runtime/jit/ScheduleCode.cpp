#include "runtime/jit/ScheduleCode.h"

#include "runtime/jit/Invocation.h"

#include <algorithm>

namespace ds {
namespace {

template <class T>
Attribute named(const char *name, ScalarType type, T value) {
  return {name, type, copyBytes(&value, sizeof(value))};
}

} // namespace

Expected<ScheduleCode> ScheduleCode::load(ByteSpan image) {
  auto linked = LinkedCode::link(image);
  if (!linked)
    return linked.error();
  ScheduleCode loaded;
  loaded.code = std::move(*linked);
  return loaded;
}

Expected<bool> ScheduleCode::allows(const Question &question) const {
  using enum ScalarType;
  const Image &image = code->image();
  Invocation invocation(*code);
  invocation.setPlace(question.rank, question.step);
  invocation.bindParams(0, image.services[0].params);
  invocation.bindAttributes(
      Attributes{named("request.rank", I32, question.rank),
                 named("request.step", I64, question.step),
                 named("request.bytes", I64, question.bytes),
                 named("request.age", F64, question.age),
                 named("request.in_compute", U8, question.inCompute),
                 named("in_flight", I64, question.inFlight),
                 named("free_bytes", I64, question.freeBytes)},
      /*required=*/true);
  if (invocation.prepareFeatures())
    code->function(image.specializers[0])(&invocation.frame);
  invocation.collectFault(0, std::nullopt);
  if (invocation.failures[0])
    return *invocation.failures[0];
  // The body's one notice is that it has returned true.
  return std::ranges::count(invocation.notices, 1) > 0;
}

} // namespace ds
