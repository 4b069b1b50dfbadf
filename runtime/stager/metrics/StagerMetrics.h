// What a stager tells the lead of its own ranks. But for `sampled`, these are
// totals since the start, and their size does not grow with the run.
#pragma once

#include "runtime/support/Wire.h"

namespace ds {

struct RankTime {
  int32_t rank = 0;
  uint64_t blockedNs = 0, blocks = 0;
  DS_WIRE(rank, blockedNs, blocks)

  double meanSeconds() const { return 1e-9 * blockedNs / blocks; }
};

struct StreamMetrics {
  std::string name;
  uint64_t outputs = 0, blocks = 0, inputBytes = 0, sentBytes = 0;
  int64_t lastStep = -1;
  uint64_t blockedNs = 0;
  uint64_t lastBlockedNs = 0; ///< On the last output's slowest rank.
  /// Of the blocks that came after another: their time, and their ranks' in
  /// all.
  uint64_t laterBlockedNs = 0, laterElapsedNs = 0;
  std::vector<RankTime> slowest;
  DS_WIRE(name, outputs, blocks, inputBytes, sentBytes, lastStep, blockedNs,
          lastBlockedNs, laterBlockedNs, laterElapsedNs, slowest)
};

/// From a step's first offer to its file.
struct TimeToData {
  std::string service;
  uint64_t steps = 0;
  double sum = 0, last = 0, max = 0;
  DS_WIRE(service, steps, sum, last, max)
};

struct Backlog {
  struct Owed {
    std::string service;
    uint64_t steps = 0;
    DS_WIRE(service, steps)
  };
  std::vector<Owed> owed;
  uint64_t blocksToPull = 0, heldSteps = 0, usedBytes = 0;
  DS_WIRE(owed, blocksToPull, heldSteps, usedBytes)
};

/// Each rank's time on one output.
struct StepTimes {
  std::string stream;
  uint64_t ordinal = 0;
  int64_t step = 0;
  uint64_t inputBytes = 0;
  std::vector<RankTime> ranks;
  DS_WIRE(stream, ordinal, step, inputBytes, ranks)
};

struct StagerMetrics {
  uint32_t stager = 0;
  std::string host;
  std::vector<StreamMetrics> streams;
  std::vector<TimeToData> delays;
  Backlog backlog;
  std::vector<StepTimes> sampled; ///< Since it last told.
  DS_WIRE(stager, host, streams, delays, backlog, sampled)
};

} // namespace ds
