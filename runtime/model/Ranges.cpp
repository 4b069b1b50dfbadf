#include "runtime/model/Ranges.h"

#include "runtime/model/Encoding.h"
#include "runtime/model/Scalars.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <limits>

namespace ds {
namespace {

template <class T>
ExactNumber toNumber(T value) {
  if constexpr (!std::is_integral_v<T>)
    return static_cast<double>(value);
  else if constexpr (std::is_signed_v<T>)
    return int64_t{value};
  else
    return uint64_t{value};
}

/// Scalar i goes to lane i % width, so that the inner loop has no dependence
/// and becomes vector code; the width is a multiple of the components.
template <class Stored, size_t Missing>
void addScalars(ByteSpan bytes, ByteSpan missing,
                std::vector<Range> &components) {
  using T = std::conditional_t<std::is_same_v<Stored, _Float16>, float, Stored>;
  using Limits = std::numeric_limits<T>;
  constexpr size_t maxWidth = 128;
  std::array<T, maxWidth> low, high;
  std::array<uint64_t, maxWidth> nans{};
  low.fill(Limits::has_infinity ? Limits::infinity() : Limits::max());
  high.fill(Limits::has_infinity ? -Limits::infinity() : Limits::lowest());
  std::array<T, Missing> marks;
  for (size_t i = 0; T &mark : marks)
    mark =
        load<Stored>(missing.data(), i++ % (missing.size() / sizeof(Stored)));

  size_t width = maxWidth / components.size() * components.size();
  size_t count = bytes.size() / sizeof(Stored);
  for (size_t first = 0; first < count; first += width)
    for (size_t lane = 0, end = std::min(width, count - first); lane < end;
         ++lane) {
      T value = load<Stored>(bytes.data(), first + lane);
      bool isMissing = false;
      for (T mark : marks)
        isMissing |= value == mark;
      low[lane] = !isMissing && value < low[lane] ? value : low[lane];
      high[lane] = !isMissing && value > high[lane] ? value : high[lane];
      nans[lane] += isMissing;
      if constexpr (Limits::has_quiet_NaN)
        nans[lane] += __builtin_isnan(value);
    }

  for (size_t lane = 0; lane < std::min(width, count); ++lane) {
    Range range{.nans = nans[lane]};
    if (low[lane] <= high[lane])
      range = {toNumber(low[lane]), toNumber(high[lane]), nans[lane]};
    components[lane % components.size()].merge(range);
  }
}

} // namespace

ExactNumber numberAt(ScalarType type, const std::byte *value) {
  return withType(type, [&](auto zero) {
    return toNumber(load<decltype(zero)>(value, 0));
  });
}

void Range::merge(const Range &other) {
  nans += other.nans;
  if (!other.min || !other.max)
    return;
  min = min ? std::min(*min, *other.min) : other.min;
  max = max ? std::max(*max, *other.max) : other.max;
}

void FieldRanges::add(ScalarType type, ByteSpan records, ByteSpan missing) {
  withType(type, [&]<class T>(T) {
    (missing.empty()
         ? addScalars<T, 0>
         : addScalars<T, maxMissingValues>)(records, missing, components);
  });
}

void FieldRanges::unpack(double scale, double offset) {
  for (Range &range : components)
    if (range.min && range.max) {
      double first = double(widen(*range.min)) * scale + offset,
             last = double(widen(*range.max)) * scale + offset;
      range = {std::min(first, last), std::max(first, last), range.nans};
    }
}

void FieldRanges::merge(const FieldRanges &other) {
  for (size_t i = 0; i < std::min(components.size(), other.components.size());
       ++i)
    components[i].merge(other.components[i]);
}

Range FieldRanges::overall() const {
  Range total;
  for (const Range &range : components)
    total.merge(range);
  return total;
}

} // namespace ds
