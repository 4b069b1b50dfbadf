// Keeps records in order. One kernel marks them, two small ones count the
// marks, and a thread for each kept record then finds its own. So no block
// waits for another, and the output can be made a piece at a time.
#pragma once

#include "compiler/device/library/Cells.h"

namespace ds::abi::device {

inline constexpr int64_t wordsPerGroup = groupRecords / 64;

/// A whole warp calls it, for records that follow one another.
DS_ROUTINE(void, mark, (const Marks *marks, int64_t record, int32_t isMarked)) {
  uint64_t bits = __gpu_ballot(~uint64_t{0}, isMarked);
  if (uint32_t lane = __gpu_lane_id(); lane % 32 == 0)
    reinterpret_cast<uint32_t *>(marks->bits)[uint64_t(record) / 32] =
        bits >> lane;
}

DS_KERNEL countMarks(const Marks *marks) {
  int64_t group = threadInGrid(), count = 0;
  if (group >= marks->groups)
    return;
  for (int64_t i = 0; i < wordsPerGroup; ++i)
    count += __builtin_popcountll(marks->bits[group * wordsPerGroup + i]);
  marks->before[group] = count;
}

DS_SHARED int64_t threadTotals[blockThreads];

/// One block turns each group's count into that of the groups before it.
DS_KERNEL sumCounts(const Marks *marks) {
  int64_t thread = threadInBlock(), groups = marks->groups;
  int64_t first = groups * thread / blockThreads,
          end = groups * (thread + 1) / blockThreads, total = 0;
  int64_t *before = marks->before;
  for (int64_t i = first; i < end; ++i)
    total += before[i];
  threadTotals[thread] = total;
  __gpu_sync_threads();
  total = 0;
  for (int64_t i = 0; i < thread; ++i)
    total += threadTotals[i];
  for (int64_t i = first; i < end; ++i) {
    int64_t own = before[i];
    before[i] = total;
    total += own;
  }
  if (thread == blockThreads - 1)
    *marks->total = total;
}

DS_ROUTINE(int64_t, marksBefore, (const Marks *marks, uint64_t record)) {
  uint64_t group = record / groupRecords, word = group * wordsPerGroup;
  int64_t count = marks->before[group];
  for (; word < record / 64; ++word)
    count += __builtin_popcountll(marks->bits[word]);
  return count + __builtin_popcountll(marks->bits[word] &
                                      ((uint64_t{1} << record % 64) - 1));
}

/// The record that has so many marked ones before it.
DS_ROUTINE(int64_t, findMarked, (const Marks *marks, int64_t rank)) {
  int64_t group = lastAtMost(marks->groups, rank,
                             [&](int64_t i) { return marks->before[i]; });
  int left = int(rank - marks->before[group]);
  int64_t word = group * wordsPerGroup, last = word + wordsPerGroup - 1;
  uint64_t bits = marks->bits[word];
  for (; word < last && left >= __builtin_popcountll(bits);
       bits = marks->bits[++word])
    left -= __builtin_popcountll(bits);
  int place = 0;
  for (int width = 32; width > 0; width /= 2)
    if (int low = __builtin_popcountll(bits >> place << (64 - width));
        left >= low) {
      left -= low;
      place += width;
    }
  return word * 64 + place;
}

} // namespace ds::abi::device
