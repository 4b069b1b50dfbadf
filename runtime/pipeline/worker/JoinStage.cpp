// Puts the fields of two step files in one.
#include "runtime/pipeline/worker/StageExecutor.h"
#include "runtime/support/Text.h"

#include <algorithm>

namespace ds {
namespace {

std::optional<uint64_t> recordsIn(const InputFile &file) {
  auto found =
      std::ranges::find(file.fields, FieldKind::Records, &InputField::kind);
  return found == file.fields.end() ? std::nullopt
                                    : std::optional<uint64_t>(found->shape[0]);
}

void divideRecordsAs(const InputFile &model, InputFile &file) {
  for (InputField &field : file.fields)
    if (auto like =
            std::ranges::find(model.fields, field.group, &InputField::group);
        field.group && like != model.fields.end())
      field.patches = like->patches;
}

class JoinStage final : public StageExecutor {
public:
  explicit JoinStage(const Stage &stage)
      : names{stage.inputs[0].folder, stage.inputs[1].folder},
        isApart(std::get<action::Join>(stage.action).isApart) {}

  Expected<WorkResult> perform(const Assignment &work) override {
    const InputFile &first = work.inputs[0];
    InputFile second = work.inputs[1];
    std::optional<uint64_t> counts[] = {recordsIn(first), recordsIn(second)};
    if (!isApart && counts[0] && counts[1] && counts[0] != counts[1])
      return Error{quote(names[0]) + " has " + plural(*counts[0], "record") +
                   " and " + quote(names[1]) + " has " +
                   std::to_string(*counts[1]) +
                   "; if they are not the same ones, write join = \"apart\""};
    // The same records may be divided differently among the ranks.
    if (!isApart)
      divideRecordsAs(first, second);

    std::vector<StepReader> readers;
    std::set<int32_t> ranks;
    for (const InputFile *input : {&first, &std::as_const(second)}) {
      Expected<StepReader> reader = StepReader::open(*input);
      if (!reader)
        return reader.error();
      readers.push_back(*reader);
      for (const RecordRange &range : input->blocks)
        ranks.insert(range.rank);
    }

    ColumnSpill spill(work.task.output.state());
    std::vector<Block> blocks;
    for (int32_t rank : ranks) {
      BlockInput both = readers[0].page(rank);
      BlockInput added = readers[1].page(rank);
      for (size_t i = 0; i < added.fields.size(); ++i) {
        Field field = added.fields[i];
        Domain set = added.setOf(i);
        if (isApart || first.find(field.name))
          field.name = names[1] + "." + field.name;
        if (isApart)
          set.group.reset();
        both.add(field, set, added.inputs[i]);
      }
      Expected<Part> part = spill.copy(both);
      for (const StepReader &reader : readers)
        if (Status read = reader.pagesWereRead(); !read)
          return read.error();
      if (!part)
        return part.error();
      Block &block = blocks.emplace_back(Block{.step = work.task.step,
                                               .rank = rank,
                                               .seen = part->records(),
                                               .attributes = first.attributes,
                                               .parts = {std::move(*part)}});
      // Of two with one name, the first is stored.
      std::ranges::copy(second.attributes,
                        std::back_inserter(block.attributes));
    }
    return work.store(std::move(blocks));
  }

private:
  const std::string names[2];
  const bool isApart;
};

} // namespace

MadeExecutor makeJoin(const WorkerSetup &setup) {
  return {std::make_unique<JoinStage>(setup.stage)};
}

} // namespace ds
