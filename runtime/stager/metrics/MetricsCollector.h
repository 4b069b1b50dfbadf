// Sums up what one stager has measured.
#pragma once

#include "runtime/stager/metrics/StagerMetrics.h"
#include "runtime/stager/protocol/StepRecord.h"

#include <map>

namespace ds {

/// Whether every rank's time on this output is kept: for the first 128, and
/// then for 64 in each doubling. Stagers thus agree without a word.
bool isSampled(uint64_t ordinal);

/// Leaves the few with the longest means, the longest first.
void keepSlowest(std::vector<RankTime> &ranks);

class MetricsCollector {
public:
  void add(const StepRecord &record);
  /// Fills in the streams and delays, and gives up the sampled outputs.
  StagerMetrics take();

private:
  struct Stream {
    StreamMetrics totals;
    std::map<int32_t, RankTime> ranks;
  };
  std::map<std::string, Stream> streams;
  std::map<std::string, TimeToData> delays;
  std::vector<StepTimes> sampled;
};

} // namespace ds
