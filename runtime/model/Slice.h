// A slab, a plane or a stride of a grid, in NumPy's notation.
#pragma once

#include "runtime/model/Grid.h"

namespace ds {

struct Slice {
  /// `start:stop:step`, or an index. Negative places count from the end.
  struct Range {
    std::optional<int64_t> start, stop;
    int64_t step = 1;
    bool isIndex = false;
    DS_WIRE(start, stop, step, isIndex)
    bool operator==(const Range &) const = default;
  };

  std::vector<Range> ranges; ///< None for no slice.
  DS_WIRE(ranges)

  /// From such as "::2, 10:20, -1", with or without its brackets.
  static Expected<Slice> parse(std::string_view text);

  bool appliesTo(size_t dims) const {
    return dims > 0 && dims == ranges.size();
  }
  /// The whole grid if the slice does not apply to it.
  Expected<Cut> resolve(const Shape &shape) const;
  /// As parse() takes it.
  std::string spelling() const;
  bool operator==(const Slice &) const = default;
};

} // namespace ds
