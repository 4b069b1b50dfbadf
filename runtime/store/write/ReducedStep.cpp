#include "runtime/store/write/ReducedStep.h"

#include "runtime/model/Paths.h"
#include "runtime/reduce/Bins.h"
#include "runtime/store/write/FileAttributes.h"
#include "runtime/store/write/StepContents.h"
#include "runtime/store/write/StepShare.h"
#include "runtime/support/Lists.h"

#include <algorithm>

namespace ds {
namespace {

/// Empty bins, for a step in which no rank put the fields. Nothing, if only the
/// data could say where they lie.
Tables emptyTables(const ServiceStep &step, const Attributes &attributes) {
  const ServiceProgram &program = step.service->program;
  if (!program.reduction.scatters())
    return {};
  Bins bins(program.reduction);
  bool isOneVector = bins.deposit && bins.deposit->mesh.position.size() == 1;
  Expected<BinnedFields> fields =
      bins.resolve(program.group, [&](const std::string &name) {
        bool isPosition = isOneVector && name == bins.deposit->mesh.position[0];
        Field field{childOf(program.group, name), ScalarType::I64,
                    isPosition ? uint32_t(bins.shape.size()) : 1};
        return transformed(countTo(field.components), [&](uint32_t index) {
          return FieldComponent{field, index};
        });
      });
  Expected<BinBox> box =
      fields ? bins.place(*fields, attributes, step.params) : fields.error();
  if (!box)
    return {};
  return {
      0, {*fields, box->ranges()}, {RowTable(wordsOf(bins.layout(*fields)))}};
}

/// In /ds: the first rank and the number of each run of them.
constexpr const char *ranksName = "reduced_ranks";

AuxiliaryDataset listRanks(const std::vector<int32_t> &ranks) {
  std::vector<int32_t> runs;
  for (int32_t rank : ranks)
    if (!runs.empty() && runs.end()[-2] + runs.back() == rank)
      ++runs.back();
    else
      runs.insert(runs.end(), {rank, 1});
  return {ranksName, ScalarType::I32,
          copyBytes(runs.data(), runs.size() * sizeof(int32_t))};
}

Error inStep(const ServiceStep &step, const Error &error) {
  return {"in step " + std::to_string(step.step) + ", " + error.message};
}

} // namespace

Expected<MergedStep> mergeOutlines(ServiceStep &step,
                                   std::vector<Outline> outlines) {
  std::ranges::sort(outlines, {},
                    [](const Outline &each) { return each.block.rank; });
  step.missingRanks.clear();
  MergedStep merged{.summary = {step.service->key, step.step}};
  for (Outline &each : outlines) {
    appendAll(step.missingRanks, std::move(each.missingRanks));
    addCounts(merged.summary, each.withoutRecords);
    merged.ordinal = std::max(merged.ordinal, each.block.ordinal);
    for (uint64_t i = 0; i < each.withoutRecords.blocks; ++i)
      merged.ranks.push_back(each.block.rank + int32_t(i));
  }
  std::ranges::sort(step.missingRanks);
  merged.summary.complete = step.missingRanks.empty();
  std::erase_if(outlines, [](auto &each) { return each.block.parts.empty(); });

  ServiceStep joined = step;
  joined.blocks = transformed(outlines, [](const Outline &each) {
    return BlockRef(std::make_shared<Block>(each.block));
  });
  RankAttributes ranks(joined);
  if (auto fit = joined.assembleFields(ranks); !fit)
    return fit.error();
  std::string lacksGroup = joined.lacksGroup();
  Expected<Tables> sums =
      lacksGroup.empty()
          ? mergeRanks(step.service->program.reduction,
                       transformed(joined.blocks, &Block::rank),
                       [&](size_t i) { return std::move(outlines[i].reduced); })
          : Error{lacksGroup};
  if (!sums)
    return inStep(step, sums.error());
  merged.sums = std::move(*sums);
  if (merged.sums.partial.isEmpty() && !step.service->program.reduction.window)
    merged.sums = emptyTables(step, ranks.merged);
  merged.attributes = ranks.changes.applyTo(withSharedAxes(ranks.merged),
                                            sourcesOf(merged.sums.partial));
  // For its warning: the results belong to no one rank.
  RankValues unlike;
  for (Outline &each : outlines)
    appendAll(unlike, std::move(each.unlikeAttributes));
  addRankValues(joined, ranks.unlikeValues(std::move(unlike)),
                merged.attributes);
  return merged;
}

void setResults(ServiceStep &step, Results results, int32_t rank,
                uint64_t seen) {
  results.part.service = step.service->key;
  results.part.cellsSeen = seen;
  step.isReduced = true;
  step.blocks = {
      std::make_shared<Block>(Block{.step = step.step,
                                    .rank = rank,
                                    .attributes = std::move(results.attributes),
                                    .parts = {std::move(results.part)}})};
}

Status finishReduction(const OutputFolder &output, ServiceStep &step,
                       std::vector<Outline> &outlines) {
  Expected<MergedStep> merged = mergeOutlines(step, std::move(outlines));
  if (!merged)
    return merged.error();
  step.blocks.clear();
  step.isReduced = true;
  if (!merged->ranks.empty()) {
    Expected<Results> results =
        finish(step.service->program.reduction, std::move(merged->sums),
               merged->attributes);
    if (!results)
      return inStep(step, results.error());
    setResults(step, std::move(*results), merged->ranks[0],
               merged->summary.seen);
    step.auxiliaries.push_back(listRanks(merged->ranks));
  }
  Expected<std::vector<Outline>> own =
      outlineShare(output, step, 0, /*byRank=*/false);
  if (!own)
    return own.error();
  outlines = std::move(*own);
  if (!step.blocks.empty()) {
    Outline &whole = outlines.back();
    merged->summary.kept = step.summary().kept;
    whole.withoutRecords = whole.withRecords = merged->summary;
  }
  return {};
}

std::vector<int32_t> readReducedRanks(const Path &stepFile) {
  std::string name = std::string("/ds/") + ranksName;
  Expected<hdf5::Handle> file = hdf5::openFile(stepFile);
  std::vector<int32_t> runs, ranks;
  if (file && hdf5::exists(*file, name))
    runs = hdf5::readTable<int32_t>(*file, name.c_str(), H5T_NATIVE_INT32);
  for (size_t i = 0; i + 1 < runs.size(); i += 2)
    for (int64_t k = 0; k < runs[i + 1] && std::ssize(ranks) < maxRanks; ++k)
      ranks.push_back(int32_t(runs[i] + k));
  return ranks;
}

} // namespace ds
