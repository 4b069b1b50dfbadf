// One element of a feature, computed as docs/language.md defines it.
#pragma once

#include "abi/KernelAbi.h"

#include <array>
#include <map>

namespace ds {

class Tally {
public:
  void observe(const Feature &feature, int64_t record, double value,
               double weight);
  Summary finish();

private:
  void fold();

  Summary summary;
  std::array<Moments, abi::lanes> lanes;
  std::map<uint32_t, std::array<double, abi::lanes>> bins;
  int64_t period = 0;
};

} // namespace ds
