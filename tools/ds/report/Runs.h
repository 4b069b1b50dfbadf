// What the page shows of one run: its changes, events and write times.
#pragma once

#include "runtime/store/MetricsLog.h"
#include "tools/ds/report/StoredSteps.h"

namespace ds {

/// Of a folder's runs, only the last few are given `inFull`, with their tiles.
Json describeRun(const OutputFolder &output, const std::string &name,
                 const RunHistory &history, bool inFull);

} // namespace ds
