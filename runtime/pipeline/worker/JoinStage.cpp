// Puts the fields of two step files in one.
#include "runtime/model/Paths.h"
#include "runtime/pipeline/worker/StageExecutor.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <set>

namespace ds {
namespace {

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
    for (const InputField &field : second.fields)
      if (auto like =
              std::ranges::find(first.fields, field.group, &InputField::group);
          !isApart && field.group && like != first.fields.end() &&
          like->shape != field.shape)
        return Error{
            quote(names[0]) + " has " + plural(like->shape[0], "record") +
            (field.group->empty() ? "" : " of " + quote(*field.group)) +
            " and " + quote(names[1]) + " has " +
            std::to_string(field.shape[0]) +
            "; if they are not the same ones, write join = \"apart\""};
    Attributes attributes = joinAttributes(first, second, 0);
    bool areRanksAlike = first.rankValues.empty() && second.rankValues.empty();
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
        field.name = joinedName(first, field.name);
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
      blocks.push_back({.step = work.task.step,
                        .rank = rank,
                        .seen = part->records(),
                        .attributes = areRanksAlike
                                          ? attributes
                                          : joinAttributes(first, second, rank),
                        .parts = {std::move(*part)}});
    }
    return work.store(std::move(blocks));
  }

private:
  /// The name of one of the second's fields. It stays in its group.
  std::string joinedName(const InputFile &first,
                         const std::string &name) const {
    bool clashes =
        std::ranges::any_of(first.fields, [&](const InputField &own) {
          return isWithin(name, own.field.name) ||
                 isWithin(own.field.name, name);
        });
    std::string_view group = groupOf(name);
    size_t start = group.empty() || first.find(group) ? 0 : group.size() + 1;
    return isApart || clashes ? std::string(name).insert(start, names[1] + ".")
                              : name;
  }

  /// Of two with one name, the first's is stored.
  Attributes joinAttributes(const InputFile &first, const InputFile &second,
                            int32_t rank) const {
    std::vector<Attribute> all = first.attributesOf(rank).all();
    for (Attribute &each : second.attributesOf(rank).all()) {
      std::string owner(parentOf(each.name));
      if (second.find(owner))
        each.name = childOf(joinedName(first, owner), leafOf(each.name));
      if (second.find(owner) || !first.find(owner))
        all.push_back(std::move(each));
    }
    return Attributes(std::move(all));
  }

  const std::string names[2];
  const bool isApart;
};

} // namespace

MadeExecutor makeJoin(const WorkerSetup &setup) {
  return {std::make_unique<JoinStage>(setup.stage)};
}

} // namespace ds
