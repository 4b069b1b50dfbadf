// A series is its own index: its steps are small, and are described from their
// rows.
#pragma once

#include "runtime/journal/OutputFolder.h"
#include "runtime/model/StepEntry.h"

namespace ds {

/// Adds an entry for each intact row of the service's series, if it has one.
Status describeSeries(const OutputFolder &output, const std::string &service,
                      std::vector<StepEntry> &entries);

} // namespace ds
