// What the page shows of one service.
#pragma once

#include "runtime/store/MetricsLog.h"
#include "tools/ds/report/StoredSteps.h"

namespace ds {

/// Totals are over all of `steps`; features come from about `samples` files.
Json describeService(const OutputFolder &output, const std::string &name,
                     std::vector<ReportedStep> steps, size_t samples,
                     std::vector<Error> &problems);

} // namespace ds
