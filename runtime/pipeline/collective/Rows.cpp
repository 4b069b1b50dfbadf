#include "runtime/pipeline/collective/Rows.h"

#include <algorithm>
#include <numeric>

namespace ds {
namespace {

constexpr size_t maxInsertionSort = 24;
/// The ends of so many buckets stay in the first-level cache.
constexpr int maxDigitBits = 11;
constexpr size_t rowsAhead = 16;

bool isBefore(RowHandle a, RowHandle b, size_t rowBytes) {
  return a.word != b.word ? a.word < b.word : precedes(a.row, b.row, rowBytes);
}

/// A radix sort from the most significant end. Each digit spans just the range
/// that its bucket's words have, so shared bits and equal keys cost no pass.
class RadixSorter {
public:
  RadixSorter(size_t rowBytes, RowHandle *spare)
      : rowBytes(rowBytes), spare(spare) {}

  void sort(std::span<RowHandle> all) {
    schedule({all, 0});
    while (!pending.empty()) {
      Bucket bucket = pending.back();
      pending.pop_back();
      split(bucket);
    }
  }

private:
  struct Bucket {
    std::span<RowHandle> handles;
    size_t word; ///< The one that they hold; those before it are equal.
  };

  void schedule(Bucket bucket) {
    if (bucket.handles.size() > maxInsertionSort)
      return pending.push_back(bucket);
    std::span<RowHandle> handles = bucket.handles;
    for (size_t sorted = 1; sorted < handles.size(); ++sorted) {
      RowHandle next = handles[sorted];
      size_t at = sorted;
      for (; at > 0 && isBefore(next, handles[at - 1], rowBytes); --at)
        handles[at] = handles[at - 1];
      handles[at] = next;
    }
  }

  void split(Bucket bucket) {
    auto [handles, word] = bucket;
    uint64_t least = UINT64_MAX, most = 0;
    for (RowHandle handle : handles) {
      least = std::min(least, handle.word);
      most = std::max(most, handle.word);
    }
    if (least == most) {
      if (++word == rowBytes / wordBytes)
        return;
      for (RowHandle &handle : handles)
        handle.word = wordOf(handle.row, word);
      return schedule({handles, word});
    }

    int digitBits = std::min<int>(std::bit_width(handles.size()), maxDigitBits);
    int shift = std::max(int(std::bit_width(most - least)) - digitBits, 0);
    auto digitOf = [=](uint64_t value) { return (value - least) >> shift; };
    ends.assign(digitOf(most) + 1, 0);
    for (RowHandle handle : handles)
      ++ends[digitOf(handle.word)];
    std::exclusive_scan(ends.begin(), ends.end(), ends.begin(), size_t{0});
    for (RowHandle handle : handles)
      spare[ends[digitOf(handle.word)]++] = handle;
    std::copy_n(spare, handles.size(), handles.begin());
    for (size_t start = 0; size_t end : ends) {
      if (end - start > 1)
        schedule({handles.subspan(start, end - start), word});
      start = end;
    }
  }

  const size_t rowBytes;
  RowHandle *const spare;
  std::vector<size_t> ends;
  /// Not the call stack, since long rows can go very deep.
  std::vector<Bucket> pending;
};

} // namespace

std::span<const RowHandle> sortRows(ByteSpan rows, size_t rowBytes,
                                    RowHandle *handles) {
  size_t count = rows.size() / rowBytes;
  for (size_t i = 0; i < count; ++i)
    handles[i] = {wordOf(&rows[i * rowBytes], 0), &rows[i * rowBytes]};
  RadixSorter(rowBytes, handles + count).sort({handles, count});
  return {handles, count};
}

void gatherRows(std::span<const RowHandle> handles, size_t rowBytes,
                Bytes &to) {
  to.resize(handles.size() * rowBytes);
  for (size_t i = 0; i < handles.size(); ++i) {
    if (i + rowsAhead < handles.size()) {
      __builtin_prefetch(handles[i + rowsAhead].row);
      __builtin_prefetch(handles[i + rowsAhead].row + rowBytes - 1);
    }
    std::memcpy(&to[i * rowBytes], handles[i].row, rowBytes);
  }
}

RowMerger::RowMerger(std::span<const ByteSpan> runs, size_t rowBytes)
    : rowBytes(rowBytes) {
  for (ByteSpan run : runs)
    if (!run.empty())
      heap.push_back(
          {{wordOf(run.data(), 0), run.data()}, run.data() + run.size()});
  std::ranges::sort(heap, [&](const Cursor &a, const Cursor &b) {
    return isBefore(a.next, b.next, rowBytes);
  });
}

void RowMerger::advanceFirst() {
  Cursor moved = heap[0];
  moved.next.row += rowBytes;
  if (moved.next.row == moved.end) {
    moved = heap.back();
    heap.pop_back();
    if (heap.empty())
      return;
  }
  moved.next.word = wordOf(moved.next.row, 0);
  size_t at = 0;
  for (size_t child = 1; child < heap.size(); child = 2 * at + 1) {
    if (child + 1 < heap.size())
      child += isBefore(heap[child + 1].next, heap[child].next, rowBytes);
    if (!isBefore(heap[child].next, moved.next, rowBytes))
      break;
    heap[std::exchange(at, child)] = heap[child];
  }
  heap[at] = moved;
}

ByteSpan RowMerger::take(size_t count) {
  size_t sizeBytes = count * rowBytes;
  if (heap.size() == 1) {
    const std::byte *&next = heap[0].next.row;
    return {std::exchange(next, next + sizeBytes), sizeBytes};
  }
  merged.resize(sizeBytes);
  for (size_t at = 0; at < sizeBytes; at += rowBytes) {
    std::memcpy(&merged[at], heap[0].next.row, rowBytes);
    advanceFirst();
  }
  return merged;
}

} // namespace ds
