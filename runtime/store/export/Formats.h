// The writers of other formats, beside writeVtkHdf. Each fills `target` from a
// step file, and leaves HDF5's failures for takeFailure().
#pragma once

#include "runtime/store/export/FieldCopy.h"

#include <set>

namespace ds {

/// The names of an openPMD series' files, with %T for the step.
inline constexpr std::string_view openPmdPattern = "openpmd_%T.h5";

/// openPMD 1.1, one file for each iteration. The records are one `species`.
/// Returns warnings.
Expected<std::vector<std::string>> writeOpenPmd(FieldSource stepFile,
                                                const StepContents &step,
                                                const std::string &species,
                                                hid_t target);

/// netCDF-4.
void writeNetCdf(FieldSource stepFile, const StepContents &step, hid_t target);

/// Hands out the names in one group, where two things may want the same.
class Names {
public:
  /// `wanted` if it is free, else with _2, _3 and so on.
  std::string take(const std::string &wanted) {
    std::string name = wanted;
    for (int number = 2; !taken.insert(name).second; ++number)
      name = wanted + "_" + std::to_string(number);
    return name;
  }

private:
  std::set<std::string> taken;
};

} // namespace ds
