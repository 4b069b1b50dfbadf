#include "runtime/pipeline/collective/Collectives.h"
#include "runtime/pipeline/collective/ParallelSort.h"

namespace ds {

TaskResult runCollective(const Task &task, const InputFile &input,
                         const action::Sort &sort) {
  Expected<RecordReader> reader = agreed(task.comm, RecordReader::open(input));
  Expected<std::vector<Key>> keys =
      reader ? reader->findSingleKeys(sort.by) : reader.error();
  if (!keys)
    return keys.error();
  RowCodec codec(reader->fields(), *keys, sort.descending);
  Expected<SortedRuns> own = sortShare(task, *reader, codec, {sort.limit});
  if (!own)
    return own.error();

  uint64_t length = 0;
  for (uint64_t sizeBytes :
       task.comm.share<uint64_t>(own->storage.bytes.size()))
    length += sizeBytes / codec.rowBytes();
  length = std::min(length, sort.limit.value_or(length));
  Expected<std::vector<Group>> groups =
      shuffle(task, *reader, codec, std::move(*own), {&length, 1});
  if (!groups)
    return groups.error();
  return publishOnly(task, std::move(groups->front().ownBlocks));
}

} // namespace ds
