// Describes a step to VTK, in the group /VTKHDF.
#pragma once

#include "runtime/store/export/Quantities.h"

namespace ds {

/// If `target` is the step file itself, fields are shared by links
/// wherever VTK can read them as they are. Returns warnings of what VTK will
/// not see in its place. HDF5's failures are left for hdf5::takeFailure().
std::vector<std::string> writeVtkHdf(const StepContents &step,
                                     const Quantities &quantities,
                                     hid_t target);

/// Makes /VTKHDF a set of blocks, and returns the group that lists them.
hdf5::Handle beginComposite(hid_t root);
hdf5::Handle addBlock(hid_t root, hid_t assembly, const std::string &name);

} // namespace ds
