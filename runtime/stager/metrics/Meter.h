// Sums up what one stager has measured.
#pragma once

#include "runtime/stager/metrics/Figures.h"
#include "runtime/stager/protocol/StepRecord.h"

#include <map>

namespace ds {

/// Whether every rank's time on this output is kept: for the first 128, and
/// then for 64 in each doubling. Stagers thus agree without a word.
bool isSampled(uint64_t ordinal);

/// Leaves the few with the longest means, the longest first.
void keepSlowest(std::vector<RankTime> &ranks);

class Meter {
public:
  void add(const StepRecord &record);
  /// Fills in the streams and delays, and gives up the sampled outputs.
  Figures take();

private:
  struct Stream {
    StreamFigures totals;
    std::map<int32_t, RankTime> ranks;
  };
  std::map<std::string, Stream> streams;
  std::map<std::string, TimeToData> delays;
  std::vector<StepTimes> sampled;
};

} // namespace ds
