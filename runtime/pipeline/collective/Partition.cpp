#include "runtime/model/Paths.h"
#include "runtime/pipeline/collective/Collectives.h"
#include "runtime/pipeline/collective/ParallelSort.h"
#include "runtime/pipeline/collective/Rows.h"
#include "runtime/reduce/BinBox.h"
#include "runtime/store/Restart.h"
#include "runtime/support/Lists.h"
#include "runtime/support/Text.h"

#include <numeric>
#include <set>
#include <unordered_map>

namespace ds {
namespace {

/// Each is a folder.
constexpr size_t maxParts = 4096;
/// A part's place among the parts, which leads its records' rows.
using Label = uint16_t;

struct Parts {
  ScalarType type = ScalarType::I64; ///< Or U64.
  std::vector<uint64_t> values;      ///< Rising, as that type.
  bool startsWithOutside = false;
  bool outsideIsMissing = false; ///< Its value is a missing value of the key.
  std::function<void(Stretch, std::vector<Label> &)> classify;

  std::string nameOf(size_t part) const {
    if (startsWithOutside && part == 0)
      return "outside";
    return type == ScalarType::U64 ? std::to_string(values[part])
                                   : std::to_string(int64_t(values[part]));
  }
};

Expected<Parts> partsByRegion(RecordReader &reader,
                              const action::Partition &partition) {
  const Mesh &mesh = partition.regions;
  Expected<std::vector<Key>> keys = mesh.position.size() == 1
                                        ? reader.findKeys(mesh.position[0])
                                        : reader.findSingleKeys(mesh.position);
  if (!keys)
    return keys.error();
  if (keys->size() < mesh.cells.size() && !reader.file().fields.empty())
    return tooFewComponents(mesh, keys->size());
  keys->resize(std::min(keys->size(), mesh.cells.size()));
  Expected<BinBox> found = BinBox::fit(
      mesh, partition.isPeriodic,
      transformed(*keys,
                  [&](Key key) {
                    return FieldComponent{reader.fieldOf(key), key.component};
                  }),
      reader.group(), reader.file().attributes);
  if (!found)
    return found.error();
  Parts parts{.startsWithOutside = true};
  parts.values.resize(1 + ownedCells(wholeOf(partition.regions.cells)));
  std::iota(parts.values.begin(), parts.values.end(), uint64_t(-1));
  parts.classify = [&reader, keys = *keys, box = *found,
                    positions = BinBox::Positions()](
                       Stretch tile, std::vector<Label> &labels) mutable {
    labels.assign(tile.size(), 1);
    for (size_t d = 0; d < keys.size(); ++d)
      reader.readValues(keys[d], tile, positions[d]);
    box.wrap(positions);
    for (size_t d = 0; d < box.axes.size(); ++d) {
      const BinAxis &axis = box.axes[d];
      for (size_t i = 0; i < labels.size(); ++i) {
        double scaled = axis.place(positions[d][i]);
        labels[i] =
            labels[i] == 0 || std::isnan(scaled)
                ? 0
                : (labels[i] - 1) * axis.cells + 1 + axis.cellAt(scaled);
      }
    }
  };
  return parts;
}

/// Signed keys are sign-extended.
std::vector<uint64_t> readIntegers(RecordReader &reader, Key key,
                                   Stretch tile) {
  std::vector<uint64_t> values(tile.size());
  widenComponent(reader.fields()[key.field], key.component,
                 reader.read(key.field, tile), values);
  return values;
}

Expected<Parts> partsByKey(const Communicator &comm, RecordReader &reader,
                           const std::string &name) {
  Expected<std::vector<Key>> keys = reader.findSingleKeys({name});
  if (!keys || keys->empty())
    return keys ? Expected<Parts>(Parts()) : keys.error();
  Key key = keys->front();
  const Field &field = reader.fieldOf(key);
  if (isFloat(field.type))
    return Error{"a partition's key must be an integer, but the input has " +
                 quote(describe(field))};
  if (reader.isPacked(key) || key.field >= reader.fields().size())
    return Error{"a partition's key must be a stored integer, but " +
                 quote(field.name) +
                 (reader.isPacked(key) ? " is packed" : " is a constant")};
  ByteSpan marks = reader.encodingOf(key).missing;
  std::vector<uint64_t> missing(marks.size() / sizeOf(field.type));
  widenComponent({"", field.type}, 0, marks, missing);

  std::unordered_map<uint64_t, Label> labelOf;
  for (Stretch rest = shareOf(comm, reader.all());
       rest.size() > 0 && labelOf.size() <= maxParts + missing.size();)
    for (uint64_t value :
         readIntegers(reader, key, rest.take(reader.tileLength())))
      labelOf.try_emplace(value);
  for (uint64_t value : missing)
    labelOf.erase(value);
  std::vector<uint64_t> own = keysOf(labelOf);
  own.resize(std::min(own.size(), maxParts + 1));

  Parts parts{field.type == ScalarType::U64 ? field.type : ScalarType::I64};
  uint64_t signFlip = parts.type == ScalarType::U64 ? 0 : uint64_t{1} << 63;
  std::set<uint64_t> ordered;
  for (const std::vector<uint64_t> &theirs : comm.share(own))
    for (uint64_t value : theirs)
      ordered.insert(value ^ signFlip);
  if (ordered.size() > maxParts)
    return Error{quote(name) + " has more than " + std::to_string(maxParts) +
                 " different values, and each would be a folder"};
  parts.startsWithOutside = parts.outsideIsMissing = !missing.empty();
  if (parts.startsWithOutside)
    parts.values.push_back(missing[0]);
  for (uint64_t value : missing)
    labelOf[value] = 0;
  for (uint64_t each : ordered) {
    labelOf[each ^ signFlip] = parts.values.size();
    parts.values.push_back(each ^ signFlip);
  }
  parts.classify = [&reader, key, labelOf](Stretch tile,
                                           std::vector<Label> &labels) mutable {
    labels.clear();
    for (uint64_t value : readIntegers(reader, key, tile))
      labels.push_back(labelOf[value]);
  };
  return parts;
}

Expected<std::vector<Segment>>
sortByPart(const Task &task, RecordReader &reader, const Parts &parts) {
  RowCodec codec(reader, {}, /*descending=*/false, sizeof(Label));
  std::vector<uint64_t> counts(parts.values.size()), lengths = counts;
  std::vector<Label> labels;
  auto label = [&](Stretch tile, std::byte *rows) {
    parts.classify(tile, labels);
    for (size_t i = 0; i < labels.size(); ++i) {
      ++counts[labels[i]];
      Label bytes = bigEndian(labels[i]);
      std::memcpy(rows + i * codec.rowBytes(), &bytes, sizeof(Label));
    }
  };
  Expected<SortedRuns> own = sortShare(task, reader, codec, {.label = label});
  if (!own)
    return own.error();
  for (const std::vector<uint64_t> &theirs : task.comm.share(counts))
    std::ranges::transform(lengths, theirs, lengths.begin(), std::plus());
  return shuffle(task, reader, codec, std::move(*own), lengths);
}

Expected<StoredStep> publishPart(const Task &whole, const Communicator &writers,
                                 const std::string &part,
                                 std::vector<Block> blocks) {
  auto service = std::make_shared<Service>(*whole.service);
  service->key.name += "." + part;
  Task task{writers,    whole.output,      whole.run,        service,
            whole.step, whole.memoryBytes, whole.auxiliaries};
  if (std::optional<StoredStep> earlier = findPublished(task))
    return *earlier;
  return publishTogether(task, std::move(blocks));
}

/// Members write the parts that they hold whole side by side, and then the rest
/// together. Only the lead gets the files.
TaskResult publishParts(const Task &task, const Parts &parts,
                        std::vector<Segment> &segments, size_t firstPart) {
  const Communicator &comm = task.comm;
  const Communicator alone;
  std::vector<StoredStep> own;
  Status outcome;
  for (const Communicator *writers : {&alone, &comm}) {
    for (size_t i = firstPart; outcome && i < segments.size(); ++i) {
      Segment &segment = segments[i];
      bool isShared = segment.firstOwner != segment.lastOwner;
      if (writers == &comm ? !isShared
                           : isShared || segment.firstOwner != comm.ownRank())
        continue;
      Expected<StoredStep> stored = publishPart(task, *writers, parts.nameOf(i),
                                                std::move(segment.ownBlocks));
      if (!stored)
        outcome = stored.error();
      else if (writers->isLead())
        own.push_back(std::move(*stored));
    }
    comm.meetAsleep();
    if (outcome = comm.agree(outcome); !outcome)
      return outcome.error();
  }
  std::vector<StoredStep> all;
  for (std::vector<StoredStep> &theirs : comm.gather(own))
    appendAll(all, std::move(theirs));
  return all;
}

/// A restart must not leave an earlier run's parts among this step's.
Status passOverOtherParts(const Task &task, const Parts &parts,
                          size_t firstPart) {
  if (!task.comm.isLead() || !isRestart(task.output, task.run))
    return {};
  std::string prefix = task.service->key.name + ".";
  std::set<std::string> own;
  for (size_t i = firstPart; i < parts.values.size(); ++i)
    own.insert(parts.nameOf(i));
  for (const Path &folder : listFolder(task.output.root)) {
    std::string name = folder.filename();
    std::string part =
        name.starts_with(prefix) ? name.substr(prefix.size()) : "";
    if (action::Partition::isPartName(part) && !own.contains(part))
      if (Status done = passOver(task.output, task.run, name, task.step); !done)
        return done;
  }
  return {};
}

/// The list takes the place of the records that are in no group. If those were
/// not the ones to be split, they become arrays.
Expected<Part> describeList(const std::vector<Field> &columns, uint64_t parts,
                            const std::vector<RecordReader> &others) {
  Part part{StepSchema::ofRecords(columns, parts)};
  for (const RecordReader &other : others) {
    for (const Field &field : other.fields()) {
      if (std::ranges::any_of(columns, [&](const Field &column) {
            return isWithin(field.name, column.name);
          }))
        return Error{"the list of parts leaves no room for the input's " +
                     quote(field.name) +
                     "; leave it out with `group` or `keep`"};
      part.add(field, Domain::ofLength(other.all().size(),
                                       other.group().empty()
                                           ? std::nullopt
                                           : std::optional(other.group())));
    }
  }
  return part;
}

/// The service's own file, which also has the groups that were not split.
Expected<std::vector<Block>> listParts(const Task &task, RecordGroups &groups,
                                       const Parts &parts,
                                       std::span<const Segment> segments,
                                       size_t firstPart) {
  if (!task.comm.isLead())
    return std::vector<Block>();
  const InputFile &input = groups.chosen.file();
  std::vector<Field> columns = {{"count", ScalarType::I64},
                                {"part", parts.type}};
  Expected<Part> part =
      describeList(columns, segments.size() - firstPart, groups.others);
  if (!part)
    return part.error();
  std::vector<Attribute> attributes =
      attributesFor(
          input, transformed(groups.others, [](auto &each) { return &each; }),
          columns)
          .all();
  if (parts.outsideIsMissing)
    attributes.push_back({"part/_FillValue", parts.type,
                          copyBytes(parts.values.data(), sizeof(uint64_t))});
  BlockFiller filler(task,
                     {makeBlock(input, Attributes(attributes), 0, *part)});
  for (size_t i = firstPart; i < segments.size(); ++i) {
    filler.append(0, 0, std::as_bytes(std::span(&segments[i].length, 1)));
    filler.append(0, 1, std::as_bytes(std::span(&parts.values[i], 1)));
  }
  for (RecordReader &other : groups.others)
    if (Status copied = filler.copy(0, other, other.all()); !copied)
      return copied.error();
  return filler.finish();
}

} // namespace

TaskResult runCollective(const Task &task, const InputFile &input,
                         const action::Partition &partition) {
  bool isByRegion = partition.key.empty();
  Expected<RecordGroups> groups = agreed(
      task.comm,
      RecordGroups::open(input, isByRegion ? partition.regions.position
                                           : std::vector{partition.key}));
  if (!groups)
    return groups.error();
  RecordReader &reader = groups->chosen;
  Expected<Parts> parts = isByRegion
                              ? partsByRegion(reader, partition)
                              : partsByKey(task.comm, reader, partition.key);
  Expected<std::vector<Segment>> segments =
      parts ? sortByPart(task, reader, *parts) : parts.error();
  if (!segments)
    return segments.error();

  size_t firstPart = parts->startsWithOutside && segments->front().length == 0;
  if (Status done =
          task.comm.agree(passOverOtherParts(task, *parts, firstPart));
      !done)
    return done.error();
  TaskResult files = publishParts(task, *parts, *segments, firstPart);
  TaskResult list = files ? publishOnly(task, listParts(task, *groups, *parts,
                                                        *segments, firstPart))
                          : files;
  if (!list)
    return list;
  appendAll(*files, std::move(*list));
  return files;
}

} // namespace ds
