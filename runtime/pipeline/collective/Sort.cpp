#include "runtime/pipeline/collective/Collectives.h"
#include "runtime/pipeline/collective/ParallelSort.h"

namespace ds {

TaskResult runCollective(const Task &task, const InputFile &input,
                         const action::Sort &sort) {
  Expected<RecordGroups> groups =
      agreed(task.comm, RecordGroups::open(input, sort.by));
  Expected<std::vector<Key>> keys =
      groups ? groups->chosen.findSingleKeys(sort.by) : groups.error();
  if (!keys)
    return keys.error();
  RecordReader &reader = groups->chosen;
  RowCodec codec(reader, *keys, sort.descending);
  Expected<SortedRuns> own = sortShare(task, reader, codec, {sort.limit});
  if (!own)
    return own.error();

  uint64_t length = 0;
  for (uint64_t sizeBytes :
       task.comm.share<uint64_t>(own->storage.bytes.size()))
    length += sizeBytes / codec.rowBytes();
  length = std::min(length, sort.limit.value_or(length));
  Expected<std::vector<Segment>> segments = shuffle(
      task, reader, codec, std::move(*own), {&length, 1}, groups->others);
  if (!segments)
    return segments.error();
  return publishOnly(task, std::move(segments->front().ownBlocks));
}

} // namespace ds
