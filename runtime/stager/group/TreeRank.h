// A stager's place among a job's stagers, its group. They form a binomial tree,
// in which a branch is a range of consecutive stagers, and stager 0 leads.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace ds {

struct TreeRank {
  uint32_t own = 0, count = 1;

  bool isLead() const { return own == 0; }
  bool isAlone() const { return count == 1; }
  uint32_t parent() const { return own & (own - 1); }
  uint32_t branchEnd() const {
    return isLead() ? count : std::min(count, 2 * own - parent());
  }
  std::vector<uint32_t> children() const {
    std::vector<uint32_t> found;
    for (uint32_t distance = 1; own + distance < branchEnd(); distance *= 2)
      found.push_back(own + distance);
    return found;
  }
};

} // namespace ds
