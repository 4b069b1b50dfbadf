#pragma once

#include "runtime/journal/OutputFolder.h"

namespace ds {

/// Makes the output folder and takes it: on this host until the descriptor is
/// closed, and from others until the process ends. Fails if it cannot be
/// written or another has it.
Expected<FileDescriptor> lockOutputFolder(const OutputFolder &output);

/// Whether some process has the folder. Asking never stands in its way.
bool isFolderLocked(const OutputFolder &output);
/// The runs of whoever took it last have names that come after this one.
std::string nameAtLocking(const OutputFolder &output);

} // namespace ds
