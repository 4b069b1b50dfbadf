// The steps of a service with `store = "series"`, for those who read them.
//
// Such a step is published as a step file, like any other. SeriesWriter then
// moves it into the folder's series.h5. It still goes by the path that its file
// had, and if it is in both places, the file is the one that counts.
#pragma once

#include "runtime/journal/OutputFolder.h"
#include "runtime/store/Hdf5.h"

namespace ds {

inline constexpr const char *seriesFileName = "series.h5";

inline Path seriesFile(const OutputFolder &output, const std::string &service) {
  return output.root / service / seriesFileName;
}

/// None if there is no series.
Expected<std::vector<int64_t>> stepsInSeries(const OutputFolder &output,
                                             const std::string &service);
/// Those in files and those in the series, in order.
Expected<std::vector<int64_t>> listSteps(const OutputFolder &output,
                                         const std::string &service);
/// The same, but a series that cannot be read has none.
std::vector<int64_t> storedSteps(const OutputFolder &output,
                                 const std::string &service);

/// Whether the step is there, as a file or in the series.
bool isStepStored(const Path &stepFile);
/// As hdf5::openFile(). A step of a series becomes a step file in memory.
Expected<hdf5::Handle> openStep(const Path &stepFile);
/// Whether it was written with `store = "series"`.
bool isForSeries(const Path &stepFile);
/// The file that holds the step.
Path holderOf(const Path &stepFile);
/// For messages: the file, or the step and its series.
std::string describeStepAt(const Path &stepFile);

} // namespace ds
