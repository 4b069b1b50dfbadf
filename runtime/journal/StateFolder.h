// OUT/.ds holds the job's secret, sources that will be compiled and run, and
// locks that a writer waits for. So it is one user's alone.
#pragma once

#include "runtime/journal/OutputFolder.h"

namespace ds {

/// Makes the output folder, and its state folder closed to others. Fails if
/// that is there already, and someone else could have put files in it.
Status makeStateFolder(const OutputFolder &output);

} // namespace ds
