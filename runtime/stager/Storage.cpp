#include "runtime/stager/Storage.h"

#include <unistd.h>

namespace ds {

Storage::Storage(OutputFolder output, std::string run, ServiceRunner &runner)
    : output(std::move(output)), run(std::move(run)), runner(runner),
      journal(this->output.journal(this->run)) {}

Status Storage::record(const note::Note &entry, bool sync) {
  Status written = journal.append(entry, sync);
  if (!written)
    runner.complain("", {written.error().render("ds"), /*located=*/true});
  return written;
}

bool Storage::publish(const ServiceStep &step) {
  // Once the file is there the blocks may go, and with them the only other way
  // to learn what `specialize` made of this step.
  const Service &service = *step.service;
  bool durable = !service.specializes || !service.sync || journal.sync();
  std::optional<note::Published> summary =
      durable ? runner.publish(step) : std::nullopt;
  (void)record(summary.value_or(note::Published{service.key, step.step}));
  return summary.has_value();
}

Expected<BlockRef> Storage::log(const Block &block, bool sync) {
  if (!blockLog)
    blockLog.emplace(output.newLog(run, "stager"));
  Expected<uint64_t> offset = blockLog->append(block, sync);
  Expected<Block> copy =
      offset ? readLoggedBlock(blockLog->path(), *offset) : offset.error();
  if (!copy)
    return copy.error();
  return {std::make_shared<Block>(std::move(*copy))};
}

void Storage::closeLog(bool keep) {
  if (blockLog && !keep)
    unlink(blockLog->path().c_str());
  else if (blockLog)
    blockLog->writeFooter();
  blockLog.reset();
}

} // namespace ds
