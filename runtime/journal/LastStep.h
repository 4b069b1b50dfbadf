#pragma once

#include "runtime/format/OutputFolder.h"

namespace ds {

/// The last step of the stream that the newest launch to write any has left
/// whole, in files or in logs. It is -1 if there is none.
int64_t findLastStep(const OutputFolder &output, const std::string &stream);

} // namespace ds
