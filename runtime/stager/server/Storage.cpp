#include "runtime/stager/server/Storage.h"

#include "runtime/journal/RunHistory.h"
#include "runtime/model/Marshal.h"
#include "runtime/store/write/StepShare.h"
#include "runtime/support/ScratchFile.h"

#include <algorithm>
#include <unistd.h>

namespace ds {

Storage::Storage(const Config &config, std::string run, Seat seat,
                 ServiceRunner &runner)
    : config(config.staging), output{config.output}, run(std::move(run)),
      seat(seat), runner(runner),
      journal(journalOf(output, this->run, seat.own)) {}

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
  Specialization result = runner.specializeWithSignals(step, latest);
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

bool Storage::publish(const ServiceStep &step) {
  std::optional<note::Published> summary =
      syncParams(*step.service) ? runner.publish(step) : std::nullopt;
  (void)record(summary.value_or(note::Published{step.service->key, step.step}));
  return summary.has_value();
}

/// In one file, compressed chunks could not be placed beforehand, and the lead
/// would have to fill a grid that has holes.
bool Storage::wantsParts(const JointFile &file,
                         const std::vector<AssembledField> &fields) const {
  const Service &service = *file.step().service;
  if (service.compression != Compression::None || config.files != Files::Auto)
    return service.compression != Compression::None ||
           config.files == Files::PerStager;
  return config.stagers == onePerNode || !file.mayBeShared() ||
         std::ranges::any_of(fields, &StoredField::hasHoles);
}

Expected<std::vector<Outline>> Storage::outline(const ServiceStep &own,
                                                bool byRank) const {
  return outlineShare(output, own, seat.own, byRank);
}

StagerEffects::Places Storage::layOut(const OutputId &id,
                                      const ServiceStep &shares,
                                      std::vector<Outline> outlines,
                                      bool byRank) {
  ServiceStep header = shares;
  header.blocks.clear();
  auto file = std::make_unique<JointFile>(output, run, std::move(header),
                                          std::move(outlines));
  Expected<std::vector<AssembledField>> fields =
      runner.assembleFields(file->step());
  if (byRank)
    return fields ? Error{"the ranks' blocks do not fit together"}
                  : fields.error();
  if (!fields)
    return std::nullopt;
  Expected<FeatureSet> features = runner.mergedFeatures(shares);
  if (!features)
    return features.error();
  bool inParts = wantsParts(*file, *fields);
  Expected<std::vector<SharePlace>> places =
      file->lay(std::move(*fields), *features, inParts);
  if (places)
    drafts[id] = std::move(file);
  return places;
}

Expected<uint64_t> Storage::writeShare(const ServiceStep &own,
                                       const SharePlace &place) const {
  return ds::writeShare(Draft(output, *own.service, own.step, run), own, place);
}

bool Storage::conclude(const OutputId &id, int64_t step, Status written,
                       uint64_t ownFileBytes) {
  auto draft = drafts.extract(id);
  const JointFile *file = draft ? draft.mapped().get() : nullptr;
  if (written)
    written = syncParams(*file->step().service);
  Expected<StepEntry> entry = file ? file->publish(written) : written.error();
  if (!entry) {
    runner.complain(id.service.name, entry.error());
    (void)record(note::Published{id.service, step});
    return false;
  }
  runner.notePublished(file->step(), file->fields(), *entry);
  note::Published summary = file->summary();
  summary.storedBytes = file->storedBytes(ownFileBytes);
  (void)record(summary);
  return true;
}

Expected<BlockRef> Storage::log(const Block &block, bool sync) {
  if (!blockLog)
    blockLog.emplace(output.newLog(
        run, seat.isAlone() ? "stager" : "stager-" + std::to_string(seat.own)));
  Expected<uint64_t> offset = blockLog->append(block, sync);
  Expected<Block> copy =
      offset ? readLoggedBlock(blockLog->path(), *offset) : offset.error();
  if (!copy)
    return copy.error();
  return {std::make_shared<Block>(std::move(*copy))};
}

Expected<BlockRef> Storage::retain(const Block &block, bool inMemory) const {
  const Part &raw = *block.raw();
  auto copy = std::make_shared<Block>(block);
  copy->parts = {raw};
  Part &own = copy->parts[0];
  own.isMapped = !inMemory && raw.sizeBytes() > 0;
  if (!own.isMapped) {
    Expected<std::vector<std::byte *>> columns = allocateColumns(own);
    if (!columns)
      return columns.error();
    for (size_t i = 0; i < raw.fields.size(); ++i)
      std::copy_n(raw.columns[i], raw.columnBytes(i), (*columns)[i]);
    return BlockRef(copy);
  }
  ScratchFile file(output.state());
  uint64_t offset = 0, end = 0;
  for (size_t i = 0; i < raw.fields.size(); ++i) {
    if (Status written =
            file.write(offset, {raw.columns[i], raw.columnBytes(i)});
        !written)
      return written.error();
    end = raw.columnBytes(i) > 0 ? offset + raw.columnBytes(i) : end;
    offset += alignUp(raw.columnBytes(i), columnAlignment);
  }
  Expected<Mapping> mapped = file.map(0, end);
  if (!mapped)
    return mapped.error();
  placeColumns(own, *mapped);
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
