#pragma once

#include "runtime/format/OutputFolder.h"

namespace ds {

/// Makes the output folder and takes it for this process and the children that
/// inherit the descriptor. Fails if it cannot be written or another has it.
Expected<FileDescriptor> lockOutputFolder(const OutputFolder &output);

/// Whether some process has the folder. Asking never stands in its way.
bool isBeingWritten(const OutputFolder &output);

} // namespace ds
