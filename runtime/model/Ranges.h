// The characteristics of a field: what can be said of it without reading it.
#pragma once

#include "runtime/model/Schema.h"

namespace ds {

/// Holds any scalar exactly.
using ExactNumber = std::variant<int64_t, uint64_t, double>;

/// Exact too: a long double has 64 bits or more on every supported processor.
inline long double widen(const ExactNumber &number) {
  return std::visit([](auto held) -> long double { return held; }, number);
}

/// The scalar at `value`, which may have any alignment.
ExactNumber numberAt(ScalarType type, const std::byte *value);

struct Range {
  std::optional<ExactNumber> min,
      max; ///< Absent if there are only NaNs, or nothing.
  uint64_t nans = 0;
  DS_WIRE(min, max, nans)

  void merge(const Range &other);
  bool operator==(const Range &) const = default;
};

/// A range for each component; one for all if there are more than this.
inline constexpr uint32_t maxRangedComponents = 16;

struct FieldRanges {
  std::vector<Range> components;
  DS_WIRE(components)

  FieldRanges() = default;
  explicit FieldRanges(const Field &field)
      : components(field.components > maxRangedComponents ? 1
                                                          : field.components) {}

  /// `records` are whole and packed, at any alignment. Values that are among
  /// `missing` count as NaNs.
  void add(ScalarType type, ByteSpan records, ByteSpan missing = {});
  /// As if each value had been `value * scale + offset`.
  void unpack(double scale, double offset);
  void merge(const FieldRanges &other);
  Range overall() const;
  bool operator==(const FieldRanges &) const = default;
};

} // namespace ds
