// Which records of a few tiles have passed each of a sweep's conditions, and
// the sieve that would have been fastest on those.
#pragma once

#include "abi/Image.h"

namespace ds {

class Survey {
public:
  /// `passed` is abi::Frame::survey, after a tile of so many records.
  void addTile(const Sweep &sweep, std::span<const uint8_t> passed,
               uint64_t records);
  void add(const Survey &other);

  /// Empty if none would gain enough. The sweep's own stays unless another is
  /// clearly better, so that noise causes no compile.
  Sieve chooseSieve(const Sweep &sweep, bool isClustered) const;

private:
  class CostModel;

  /// For each group, a byte for each condition.
  std::vector<uint16_t> outcomes;
};

} // namespace ds
