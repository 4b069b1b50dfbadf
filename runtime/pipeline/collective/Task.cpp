#include "runtime/pipeline/collective/Task.h"

#include "runtime/pipeline/collective/Shares.h"
#include "runtime/store/catalog/Catalog.h"
#include "runtime/store/series/Series.h"
#include "runtime/store/write/StepShare.h"
#include "runtime/store/write/StepWriter.h"

#include <algorithm>
#include <unistd.h>

namespace ds {
namespace {

ServiceStep stepOf(const Task &task, std::vector<Block> blocks) {
  ServiceStep step{task.service, task.step};
  step.auxiliaries = task.auxiliaries;
  step.missingRanks = task.missingRanks;
  for (Block &block : blocks)
    step.blocks.push_back(std::make_shared<Block>(std::move(block)));
  return step;
}

/// Sends the lead every column, for a file that only one process can write.
Expected<StoredStep> publishThroughLead(const Task &task, ServiceStep step) {
  const Communicator &comm = task.comm;
  std::vector<Block> own;
  uint64_t sizeBytes = 0;
  for (const BlockRef &block : step.blocks)
    if (!comm.isLead())
      sizeBytes += own.emplace_back(*block).sizeBytes();
  SpillBuffer packed = makeBuffer(task, sizeBytes);
  for (const Block &block : own)
    for (size_t i = 0; i < block.parts[0].fields.size(); ++i)
      (void)block.parts[0].forEachPiece(i, [&](ByteSpan piece) {
        packed.append(piece);
        return Status();
      });
  Expected<Sealed> sealed = agreed(comm, packed.seal());
  if (!sealed)
    return sealed.error();
  // The lead's piece is all of it, and the rest are empty.
  std::vector<uint64_t> ends(comm.size(), sealed->bytes.size());
  Expected<Pieces> delivery = deliver(task, {*sealed, ends});
  if (!delivery)
    return delivery.error();

  std::vector<std::vector<Block>> described = comm.gather(own);
  const std::byte *next = delivery->storage.bytes.data();
  for (std::vector<Block> &blocks : described)
    for (Block &block : blocks) {
      Part &part = block.parts[0];
      part.isMapped = delivery->storage.isMapped;
      for (size_t i = 0; i < part.fields.size(); ++i)
        part.columns.push_back(std::exchange(next, next + part.columnBytes(i)));
      step.blocks.push_back(std::make_shared<Block>(std::move(block)));
    }
  Expected<StoredStep> stored =
      comm.isLead() ? writeStep(task.output, task.run, step) : StoredStep();
  comm.meetAsleep();
  return agreed(comm, std::move(stored));
}

using Places = std::optional<std::vector<WritePlan>>;

/// Absent if the lead is to write it all. It must also if the outlines do not
/// fit, since they cannot say which ranks disagree.
Expected<Places> planShares(StepWriter &file) {
  if (!file.assemble() || !file.canShareFile())
    return Places();
  Expected<std::vector<WritePlan>> places = file.plan({}, Sharing::OneFile);
  if (!places)
    return places.error();
  return Places(std::move(*places));
}

std::optional<StoredStep> describeOwnFile(const Task &task) {
  const std::string &name = task.service->key.name;
  Path path = task.output.stepFile(name, task.step);
  Expected<InputFile> file =
      isStepStored(path) ? InputFile::open(path) : Error{};
  Expected<StepEntry> entry = file && file->run == task.run && file->complete
                                  ? describeStepFile(name, *file)
                                  : Error{};
  if (!entry || (task.service->sync && !syncPath(path.parent_path())))
    return std::nullopt;
  return StoredStep{file->summary(name), std::move(*entry)};
}

} // namespace

std::optional<StoredStep> findPublished(const Task &task) {
  return task.comm.fromLead(task.comm.isLead() ? describeOwnFile(task)
                                               : std::nullopt);
}

Expected<StoredStep> publishTogether(const Task &task,
                                     std::vector<Block> blocks) {
  const Communicator &comm = task.comm;
  ServiceStep own = stepOf(task, std::move(blocks));
  if (comm.size() == 1)
    return writeStep(task.output, task.run, own);
  // Compressed chunks cannot be placed beforehand.
  if (task.service->isCompressed())
    return publishThroughLead(task, std::move(own));

  Expected<std::vector<Outline>> outlines = agreed(
      comm, outlineShare(task.output, own, comm.ownRank(), /*byRank=*/false));
  if (!outlines)
    return outlines.error();
  std::vector<Outline> all;
  for (std::vector<Outline> &theirs : comm.gather(*outlines))
    std::ranges::move(theirs, std::back_inserter(all));
  std::optional<StepWriter> file;
  if (comm.isLead())
    file.emplace(task.output, task.run, stepOf(task, {}), std::move(all),
                 /*isAlone=*/false);
  Expected<Places> laid = agreed(comm, file ? planShares(*file) : Places());
  if (!laid)
    return laid.error();
  Places places = comm.fromLead(*laid);
  if (!places)
    return publishThroughLead(task, std::move(own));

  Expected<uint64_t> wrote = 0;
  for (const WritePlan &place : *places)
    if (place.stager == comm.ownRank())
      wrote = writeShare(Draft(task.output, *task.service, task.step, task.run),
                         own, place);
  Status written = comm.agree(wrote ? Status() : wrote.error());
  return agreed(comm, file ? file->commit(written) : StoredStep());
}

} // namespace ds
