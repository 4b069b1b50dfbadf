#include "runtime/stager/server/Storage.h"

#include "runtime/journal/RunHistory.h"
#include "runtime/model/Encoding.h"
#include "runtime/model/Marshal.h"
#include "runtime/store/Restart.h"
#include "runtime/store/series/Series.h"
#include "runtime/store/write/ReducedStep.h"
#include "runtime/store/write/StepShare.h"
#include "runtime/support/SpillBuffer.h"

#include <unistd.h>

namespace ds {

Storage::Storage(const Config &config, std::string run, TreeRank treeRank,
                 ServiceRunner &runner)
    : config(config.staging), output{config.output}, run(std::move(run)),
      treeRank(treeRank), runner(runner), sink(runner, output, this->run),
      journal(journalOf(output, this->run, treeRank.own)) {}

/// The stages learn of a file by its note, and take a step that is settled
/// without one to have none. So no note overtakes that of a file.
Status Storage::appendInOrder(const note::Note &entry, bool sync) {
  std::lock_guard lock(journalMutex);
  Status written;
  while (!unnotedFiles.empty() &&
         (written = journal.append(unnotedFiles.front(), /*sync=*/false)))
    unnotedFiles.pop_front();
  if (written)
    written = journal.append(entry, sync);
  if (const auto *file = std::get_if<note::Published>(&entry);
      file && file->complete && !written)
    unnotedFiles.push_back(*file);
  return written;
}

Status Storage::record(const note::Note &entry, bool sync) {
  if (const auto *step = std::get_if<note::Published>(&entry);
      step && !step->unfinished && onPublished)
    onPublished(*step);
  Status written = appendInOrder(entry, sync);
  if (!written)
    runner.complain("", {written.error().render("ds"), /*located=*/true});
  return written;
}

Specialization Storage::specialize(const OutputId &id, const ServiceStep &step,
                                   const ParamSet &latest) {
  Specialization result = runner.specialize(step, latest);
  // A successor would have to begin such an output again.
  if (!TrackState::in(result.params).awaitsArrivals)
    (void)record(note::Specialized{id.service, id.ordinal, result.params,
                                   result.signals, step.step});
  return result;
}

/// Once a file is there its blocks may go, and with them the only other way to
/// learn what `specialize` made of the step.
Status Storage::syncParams(const Service &service) {
  return (service.specializes || service.keepLast > 0) && service.sync
             ? journal.sync()
             : Status();
}

Sharing Storage::chooseSharing(const StepWriter &file) const {
  if (config.files == Files::Shared && !file.needsParts())
    return Sharing::OneFile;
  // It is soon deleted, and a reader who holds it open would lose its parts.
  if (file.service().storesSeries)
    return file.canShareFile() && config.files != Files::PerStager
               ? Sharing::OneFile
               : Sharing::MergedParts;
  bool prefersParts = config.stagers == onePerNode || !file.canShareFile();
  if (config.files == Files::PerStager ||
      (prefersParts && file.canChainParts()))
    return Sharing::Parts;
  return file.canShareFile() ? Sharing::OneFile : Sharing::MergedParts;
}

Expected<std::vector<Outline>> Storage::outline(const ServiceStep &own,
                                                bool byRank) const {
  return outlineShare(output, own, treeRank.own, byRank);
}

StagerEffects::Places Storage::layOut(const OutputId &id,
                                      const ServiceStep &shares,
                                      std::vector<BlockRef> ownBlocks,
                                      std::vector<Outline> outlines,
                                      bool byRank) {
  ServiceStep own = shares;
  own.blocks = std::move(ownBlocks);
  if (own.service->program.reduction.window)
    return layOutPiece(id, shares, std::move(outlines), byRank);
  if (own.service->program.reduction)
    if (Status reduced = finishReduction(output, own, outlines); !reduced)
      return byRank ? StagerEffects::Places(reduced.error()) : std::nullopt;
  bool isAlone = treeRank.isAlone() || own.isReduced;
  auto file = std::make_unique<StepWriter>(output, run, std::move(own),
                                           std::move(outlines), isAlone);
  Status fits = file->assemble(sink.usualFields(*shares.service));
  if (byRank)
    return fits ? Error{"the ranks' blocks do not fit together"} : fits.error();
  if (!fits)
    return std::nullopt;
  Expected<FeatureSet> features = runner.mergedFeatures(shares);
  Expected<std::vector<WritePlan>> places =
      features ? file->plan(std::move(*features), chooseSharing(*file))
               : features.error();
  if (places)
    drafts[id] = std::move(file);
  return places;
}

StagerEffects::Places Storage::layOutPiece(const OutputId &id, ServiceStep step,
                                           std::vector<Outline> outlines,
                                           bool byRank) {
  Expected<MergedStep> merged = mergeOutlines(step, std::move(outlines));
  if (byRank)
    return merged ? Error{"the ranks' blocks do not fit together"}
                  : merged.error();
  if (!merged)
    return std::nullopt;
  Expected<FeatureSet> features = runner.mergedFeatures(step);
  if (!features)
    return features.error();
  pieces[id] = {std::move(step), std::move(*merged), std::move(*features)};
  return std::vector<WritePlan>();
}

Expected<uint64_t> Storage::writeShare(const ServiceStep &own,
                                       const WritePlan &place) const {
  return ds::writeShare(Draft(output, *own.service, own.step, run), own, place);
}

bool Storage::conclude(const OutputId &id, int64_t step, Status written,
                       uint64_t ownFileBytes) {
  auto draft = drafts.extract(id);
  auto held = pieces.extract(id);
  const StepWriter *file = draft ? draft.mapped().get() : nullptr;
  Piece *piece = held ? &held.mapped() : nullptr;
  if (written)
    written = syncParams(file ? file->service() : *piece->step.service);
  Expected<StoredStep> stored =
      file      ? file->commit(written, ownFileBytes)
      : written ? sink.addToWindow(piece->step, std::move(piece->merged),
                                   std::move(piece->features))
                : written.error();
  if (stored && file)
    sink.notePublished(file->service(), *stored);
  if (!stored)
    runner.complain(id.service.name, stored.error());
  (void)record(stored ? stored->summary : note::Published{id.service, step});
  return bool(stored);
}

std::optional<Storage::InMemory>
Storage::describe(const ServiceStep &shares, std::vector<Outline> outlines) {
  const std::string &name = shares.service->key.name;
  // It is for a file to replace an earlier run's steps, or to be refused.
  if (!newestEarlierSteps.contains(name)) {
    std::vector<int64_t> steps = storedSteps(output, name);
    newestEarlierSteps[name] = steps.empty() ? -1 : steps.back();
  }
  if (int64_t &newest = newestEarlierSteps[name]; shares.step <= newest) {
    if (isRestart(output, run))
      newest = -1;
    return std::nullopt;
  }
  InMemory held;
  // The lead also keeps the outlines, for a file. Each may have all the rows of
  // a reduction, and together they have about what the image has.
  size_t copiesOfResults = 1 + outlines.size();
  ServiceStep own = shares;
  if (own.service->program.reduction) {
    if (!finishReduction(output, own, outlines))
      return std::nullopt;
    held.results = own.blocks;
    for (const BlockRef &block : own.blocks)
      held.sizeBytes += copiesOfResults * block->sizeBytes();
  }
  std::ranges::sort(outlines, {},
                    [](const Outline &each) { return each.block.rank; });
  for (const Outline &each : outlines) {
    held.described.firstRanks.push_back(each.block.rank);
    held.described.stagers.push_back(each.stager);
    held.sizeBytes +=
        sizeof(Outline) + each.fields.size() * sizeof(FieldOutline);
  }
  StepWriter file(output, run, std::move(own), std::move(outlines),
                  /*isAlone=*/false);
  Expected<FeatureSet> features = runner.mergedFeatures(shares);
  Expected<Bytes> image =
      features && file.assemble(sink.usualFields(*shares.service))
          ? file.imageWithoutCells(*features)
          : Error{};
  if (!image || image->size() > Session::maxFrameBytes / 2)
    return std::nullopt;
  held.summary = file.summary();
  held.sizeBytes += 2 * image->size();
  held.described.image = std::move(*image);
  return held;
}

Status Storage::noteHeld(const Service &service, note::Published summary) {
  summary.complete = false;
  summary.unfinished = true;
  Status noted = record(summary);
  return noted ? syncParams(service) : noted;
}

Path Storage::newLog() const {
  return output.newLog(run, treeRank.isAlone()
                                ? "stager"
                                : "stager-" + std::to_string(treeRank.own));
}

Expected<BlockRef> Storage::log(const Block &block, bool sync) {
  if (!blockLog)
    blockLog.emplace(newLog());
  Expected<uint64_t> offset = blockLog->append(block, sync);
  Expected<Block> copy =
      offset ? readLoggedBlock(blockLog->path(), *offset) : offset.error();
  if (!copy)
    return copy.error();
  return {std::make_shared<Block>(std::move(*copy))};
}

Expected<BlockRef> Storage::retain(const Block &block, bool inMemory) const {
  const Part &raw = *block.raw();
  SpillBuffer buffer(paddedBytes(raw), inMemory ? UINT64_MAX : 0,
                     output.state());
  for (size_t i = 0; i < raw.fields.size(); ++i)
    buffer.write(alignUp(buffer.sizeBytes(), columnAlignment),
                 {raw.columns[i], raw.columnBytes(i)});
  Expected<Sealed> sealed = buffer.seal();
  if (!sealed)
    return sealed.error();

  auto copy = std::make_shared<Block>(block);
  copy->parts = {raw};
  copy->parts[0].isMapped = sealed->isMapped;
  placeColumns(copy->parts[0], sealed->memory);
  return BlockRef(copy);
}

void Storage::closeLog(bool keep) {
  if (blockLog && !keep)
    unlink(blockLog->path().c_str());
  else if (blockLog)
    blockLog->writeFooter();
  blockLog.reset();
}

} // namespace ds
