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
  /// This element's value, and that of the one `distance` after it.
  void covary(int64_t record, size_t distance, double x, double y,
              double weight);
  void locate(int64_t record, double value, double weight,
              const std::vector<double> &label);
  Summary finish();

private:
  void fold();
  void foldBins();

  Summary summary;
  std::array<Moments, abi::lanes> lanes;
  std::map<uint32_t, std::array<double, abi::lanes>> bins;
  std::map<uint32_t, double> binTotals;
  bool foldsBins = false;
  std::vector<std::array<Comoments, abi::lanes>> pairs;
  /// The least, and the greatest.
  std::array<std::array<std::vector<double>, 2>, abi::lanes> extremes;
  int64_t period = 0;
};

} // namespace ds
