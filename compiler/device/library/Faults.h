// Finds the lowest faulting record of each sink, whatever order threads run in.
#pragma once

#include "compiler/device/library/Threads.h"

namespace ds::abi::device {

inline int64_t earliestFault(const Sweep *sweep, int64_t sink) {
  return *static_cast<volatile int64_t *>(&sweep->reports[sink].faultEarliness);
}

DS_ROUTINE(void, raiseFault,
           (const Sweep *sweep, int64_t sink, int64_t record)) {
  raiseAtomically(&sweep->reports[sink].faultEarliness, earlinessOf(record));
}

DS_ROUTINE(int32_t, hasFaultBefore,
           (const Sweep *sweep, int64_t sink, int64_t record)) {
  return earliestFault(sweep, sink) > earlinessOf(record);
}

/// Once all the block's threads have raised theirs, at most one is the lowest.
DS_ROUTINE(void, describeFault,
           (const Sweep *sweep, int64_t sink, int64_t record, int64_t site,
            int64_t value)) {
  if (earliestFault(sweep, sink) == earlinessOf(record))
    sweep->faults[__gpu_block_id_x() * sweep->sinks + sink] = {
        earlinessOf(record), site, value};
}

} // namespace ds::abi::device
