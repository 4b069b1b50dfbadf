#pragma once

#include "runtime/journal/OutputFolder.h"

namespace ds {

/// Of the steps that earlier launches have left whole, in files or in logs; -1
/// if there are none.
struct LastSteps {
  int64_t last = -1; ///< A restart takes it back.
  int64_t furthest = -1;
};

/// The launches that are in no run yet are taken to be restarts if `restarts`.
LastSteps findLastSteps(const OutputFolder &output, const std::string &stream,
                        bool restarts);

} // namespace ds
