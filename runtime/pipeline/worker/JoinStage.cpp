// Puts the fields of two step files in one.
#include "runtime/pipeline/worker/StageExecutor.h"
#include "runtime/support/Text.h"

#include <algorithm>

namespace ds {
namespace {

/// A field of an input, and how it is stored in the join.
struct JoinedField {
  const StepReader *reader = nullptr;
  const InputField *source = nullptr;
  Field field;
  bool isRecords = false;
};

std::optional<uint64_t> recordsIn(const InputFile &file) {
  auto found =
      std::ranges::find(file.fields, FieldKind::Records, &InputField::kind);
  return found == file.fields.end() ? std::nullopt
                                    : std::optional<uint64_t>(found->shape[0]);
}

class JoinStage final : public StageExecutor {
public:
  explicit JoinStage(const Stage &stage)
      : names{stage.inputs[0].folder, stage.inputs[1].folder},
        isApart(std::get<action::Join>(stage.action).isApart) {}

  Expected<WorkResult> perform(const Assignment &work) override {
    const InputFile &first = work.inputs[0], &second = work.inputs[1];
    std::optional<uint64_t> counts[] = {recordsIn(first), recordsIn(second)};
    if (!isApart && counts[0] && counts[1] && counts[0] != counts[1])
      return Error{quote(names[0]) + " has " + plural(*counts[0], "record") +
                   " and " + quote(names[1]) + " has " +
                   std::to_string(*counts[1]) +
                   "; if they are not the same ones, write join = \"apart\""};
    Expected<StepReader> readers[] = {StepReader::open(first),
                                      StepReader::open(second)};
    std::vector<JoinedField> fields;
    std::map<int32_t, RecordRange> ranges;
    for (size_t i = 0; i < 2; ++i) {
      if (!readers[i])
        return readers[i].error();
      for (const InputField &source : work.inputs[i].fields) {
        bool isSetApart = i == 1 && isApart;
        JoinedField &joined = fields.emplace_back(
            JoinedField{&*readers[i], &source, source.field,
                        source.kind == FieldKind::Records && !isSetApart});
        if (isSetApart || (i == 1 && first.find(source.field.name)))
          joined.field.name = names[1] + "." + source.field.name;
      }
      for (const RecordRange &range : work.inputs[i].blocks)
        ranges[range.rank] = {range.rank};
    }
    if (counts[0] || (counts[1] && !isApart))
      for (const RecordRange &range : (counts[0] ? first : second).blocks)
        ranges[range.rank] = range;

    ColumnSpill spill(work.task.output.state());
    std::vector<Block> blocks;
    for (const auto &[rank, range] : ranges) {
      Expected<Part> part = readPart(fields, range, spill);
      if (!part)
        return part.error();
      Block &block = blocks.emplace_back(Block{.step = work.task.step,
                                               .rank = rank,
                                               .seen = range.count,
                                               .attributes = first.attributes,
                                               .parts = {std::move(*part)}});
      // Of two with one name, the first is stored.
      std::ranges::copy(second.attributes,
                        std::back_inserter(block.attributes));
    }
    return work.store(std::move(blocks));
  }

private:
  static Expected<Part> readPart(const std::vector<JoinedField> &fields,
                                 const RecordRange &range, ColumnSpill &spill) {
    Part part{.count = range.count};
    std::vector<std::vector<Patch>> boxes(fields.size());
    for (size_t i = 0; i < fields.size(); ++i) {
      const InputField &source = *fields[i].source;
      if (fields[i].isRecords) {
        part.add(fields[i].field);
        boxes[i] = {{{int64_t(range.first), int64_t(range.count)}}};
        continue;
      }
      uint64_t cells = 0;
      for (const auto &[rank, patch] : source.patches)
        if (rank == range.rank)
          cells += ownedCells(boxes[i].emplace_back(patch));
      part.add(fields[i].field, source.kind == FieldKind::Grid
                                    ? source.domainOf(boxes[i])
                                    : Domain::ofLength(cells));
    }
    Expected<std::vector<std::byte *>> columns = spill.allocateColumns(part);
    if (!columns)
      return columns.error();
    for (size_t i = 0; i < fields.size(); ++i)
      for (std::byte *to = (*columns)[i]; const Patch &box : boxes[i]) {
        if (ownedCells(box) == 0)
          continue;
        if (Status read = fields[i].reader->read(*fields[i].source, box, to);
            !read)
          return read.error();
        to += ownedCells(box) * fields[i].field.recordBytes();
      }
    part.computeChecksums();
    if (Status sealed = spill.seal(part); !sealed)
      return sealed.error();
    return part;
  }

  const std::string names[2];
  const bool isApart;
};

} // namespace

MadeExecutor makeJoin(const WorkerSetup &setup) {
  return {std::make_unique<JoinStage>(setup.stage)};
}

} // namespace ds
