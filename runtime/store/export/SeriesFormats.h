// The writers of formats that hold many steps in one file.
#pragma once

#include "runtime/store/export/Quantities.h"

namespace ds {

/// HDF5's failures are left for takeFailure().
class SeriesSink {
public:
  virtual ~SeriesSink() = default;
  /// Steps come in order.
  virtual Status add(const StepContents &step,
                     const Quantities &quantities) = 0;
  virtual Status finish() { return {}; }

  std::vector<std::string> warnings;
};

/// These two write each step as they would alone, to a file at `scratch`, and
/// stack what that has. So a series means what its steps do.
std::unique_ptr<SeriesSink> makeNetCdfSeries(hid_t target, Path scratch);
std::unique_ptr<SeriesSink> makeVtkHdfSeries(hid_t target, Path scratch);

std::unique_ptr<SeriesSink> makeH5md(hid_t target);
std::unique_ptr<SeriesSink> makeLammpsDump(const Path &target);

} // namespace ds
