// The writers of other formats, beside writeVtkHdf. Each fills `target` from a
// step file, and leaves HDF5's failures for takeFailure().
#pragma once

#include "runtime/store/export/Quantities.h"

namespace ds {

/// The names of an openPMD series' files, with %T for the step.
inline constexpr std::string_view openPmdPattern = "openpmd_%T.h5";

/// openPMD, one file for each iteration. Records in no group are the species
/// `service`. Returns warnings.
std::vector<std::string> writeOpenPmd(const StepContents &step,
                                      const Quantities &quantities,
                                      const std::string &service, hid_t target);

/// The name by which netCDF knows a scale that holds no coordinates.
inline constexpr const char *bareDimension =
    "This is a netCDF dimension but not a netCDF variable.";

hdf5::Handle makeBareDimension(hid_t group, const std::string &name,
                               uint64_t length);

/// netCDF-4.
void writeNetCdf(const StepContents &step, const Quantities &quantities,
                 hid_t target);

} // namespace ds
