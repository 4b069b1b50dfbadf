#include "runtime/stager/metrics/MetricsCollector.h"

#include <algorithm>
#include <bit>

namespace ds {

bool isSampled(uint64_t ordinal) {
  constexpr uint64_t perDoubling = 64;
  return ordinal < perDoubling ||
         ordinal % (std::bit_floor(ordinal) / perDoubling) == 0;
}

void keepSlowest(std::vector<RankTime> &ranks) {
  size_t kept = std::min<size_t>(ranks.size(), 5);
  std::ranges::partial_sort(ranks, ranks.begin() + kept, std::greater(),
                            &RankTime::meanSeconds);
  ranks.resize(kept);
}

void MetricsCollector::add(const StepRecord &record) {
  // A held output that is woken has been counted, and its wait is no delay.
  if (record.ranks.empty())
    return;
  auto &[totals, ranks] = streams[record.stream];
  totals.name = record.stream;
  ++totals.outputs;
  // Outputs may finish out of order.
  totals.lastStep = std::max(totals.lastStep, record.step);
  totals.lastBlockedNs = 0;
  StepTimes *sample = nullptr;
  if (isSampled(record.ordinal))
    sample = &sampled.emplace_back(
        StepTimes{record.stream, record.ordinal, record.step});
  Instant firstOffer = Instant::max();
  for (const StepRecord::OfRank &block : record.ranks) {
    uint64_t blocked = block.times.blocked;
    ++totals.blocks;
    totals.inputBytes += block.inputBytes;
    totals.sentBytes += block.sentBytes;
    totals.blockedNs += blocked;
    totals.lastBlockedNs = std::max(totals.lastBlockedNs, blocked);
    if (block.times.between > 0) {
      totals.laterBlockedNs += blocked;
      totals.laterElapsedNs += blocked + block.times.between;
    }
    RankTime &own = ranks[block.rank];
    own = {block.rank, own.blockedNs + blocked, own.blocks + 1};
    firstOffer = std::min(firstOffer, block.offered);
    if (sample) {
      sample->inputBytes += block.inputBytes;
      sample->ranks.push_back({block.rank, blocked, 1});
    }
  }
  for (const StepRecord::OfService &output : record.services) {
    TimeToData &delay = delays[output.planned.key.name];
    delay.service = output.planned.key.name;
    delay.last = std::max(0.0, secondsOf(output.published - firstOffer));
    delay.max = std::max(delay.max, delay.last);
    delay.sum += delay.last;
    ++delay.steps;
  }
}

StagerMetrics MetricsCollector::take() {
  StagerMetrics figures{.sampled = std::exchange(sampled, {})};
  for (const auto &[name, stream] : streams) {
    StreamMetrics &totals = figures.streams.emplace_back(stream.totals);
    for (const auto &[rank, time] : stream.ranks)
      totals.slowest.push_back(time);
    keepSlowest(totals.slowest);
  }
  for (const auto &[name, delay] : delays)
    figures.delays.push_back(delay);
  return figures;
}

} // namespace ds
