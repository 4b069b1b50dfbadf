#pragma once

#include "runtime/format/OutputFolder.h"

namespace ds {

/// Makes the output folder and takes it for this process and the children that
/// inherit the descriptor. Fails if it cannot be written or another has it.
Expected<FileDescriptor> lockOutputFolder(const OutputFolder &output);

} // namespace ds
