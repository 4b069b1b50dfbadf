#pragma once

#include "runtime/journal/OutputFolder.h"

namespace ds {

/// The last step of the stream that earlier launches have left whole, in files
/// or in logs; -1 if there is none. Only a restart takes it back, which the
/// launches that are in no run yet are taken to be if `restarts`.
int64_t findLastStep(const OutputFolder &output, const std::string &stream,
                     bool restarts);

} // namespace ds
