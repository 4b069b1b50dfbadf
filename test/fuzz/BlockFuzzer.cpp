// The ranks' blocks of one step, from their descriptions to a step file.
#include "runtime/store/write/FileAttributes.h"
#include "runtime/store/write/StepShare.h"
#include "runtime/store/write/StepWriter.h"
#include "test/fuzz/Samples.h"
#include "test/fuzz/Target.h"

#include <algorithm>

namespace ds::fuzz {
namespace {

struct Input {
  std::vector<Block> blocks;
  bool isFiltered = false, writesFile = false, alsoVtkHdf = false;
  Compression compression = Compression::None;
  DS_WIRE(blocks, isFiltered, writesFile, alsoVtkHdf, compression)
};

/// A tile of a grid is filled whole, however little of it the ranks have.
bool isQuickToWrite(const std::vector<AssembledField> &fields) {
  return std::ranges::all_of(fields, [](const AssembledField &field) {
    return ownedCells(wholeOf(field.shape)) < 1000;
  });
}

FeatureSet mergedFeatures(const ServiceStep &step) {
  FeatureSet empty = sampleBlock(0, 0).parts[1].features;
  for (Feature &feature : empty)
    std::ranges::fill(feature.elements, Summary());
  std::vector<const FeatureSet *> shares;
  for (const BlockRef &block : step.blocks)
    shares.push_back(&block->outputOf(*step.service)->features);
  Expected<FeatureSet> merged = mergeFeatures(empty, shares);
  if (!merged)
    return {};
  for (const Feature &feature : *merged) {
    (void)statisticsOf(feature);
    (void)quantile(feature.elements[0], 0.9);
  }
  return *merged;
}

void store(const ServiceStep &step, bool writesFile) {
  Expected<std::vector<AssembledField>> fields =
      step.assembleFields(RankAttributes(step));
  if (!fields)
    return;
  FeatureSet features = mergedFeatures(step);
  (void)step.summary();
  OutputFolder output{"/nonexistent"};
  if (writesFile && isQuickToWrite(*fields)) {
    output.root = emptyFolder();
    if (writeStep(output, "run", step, features))
      (void)InputFile::open(output.stepFile(step.service->key.name, step.step));
  }
  (void)outlineShare(output, step, 0, /*byRank=*/false);
}

} // namespace

std::vector<Bytes> seeds() {
  std::vector<Bytes> all;
  for (bool isFiltered : {false, true})
    for (bool writesFile : {false, true})
      for (const std::vector<Block> &blocks :
           {std::vector{sampleBlock(0, 1)},
            std::vector{sampleBlock(0, 1), sampleBlock(1, 1)}}) {
        require(bool(blocks[0].validate()), "the seed is a block");
        all.push_back(encode(Input{blocks, isFiltered, writesFile}));
      }
  return all;
}

void run(ByteSpan bytes) {
  Expected<Input> input = decode<Input>(bytes, "input");
  if (!input)
    return;
  Service service =
      input->isFiltered ? sampleService() : *servicesOf("atoms", {}, false)[0];
  service.alsoVtkHdf = input->alsoVtkHdf;
  service.compression = input->compression;
  ServiceStep step{std::make_shared<Service>(service)};
  int32_t lastRank = -1;
  for (Block &block : input->blocks) {
    if (!block.validate() || block.rank <= lastRank || !fillColumns(block))
      continue;
    for (Part &part : block.parts)
      part.characterize();
    require(bool(block.verify()), "columns match their own checksums");
    // As in recovery, the first block's params are the step's.
    if (const Part *part = block.outputOf(service); part && step.blocks.empty())
      step.nextParams = step.params = part->params;
    lastRank = block.rank;
    step.add(lastRank, std::make_shared<Block>(std::move(block)));
  }
  store(step, input->writesFile);
}

} // namespace ds::fuzz
