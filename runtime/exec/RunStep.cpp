#include "runtime/exec/RunStep.h"

#include "runtime/support/Text.h"
#include "runtime/support/Warnings.h"

#include <algorithm>

namespace ds {
namespace {

/// Null if the source lacks it.
Expected<BlockRef> filterBlock(StepSource &source, ServiceRunner &runner,
                               int32_t rank,
                               const std::vector<ServiceStep *> &takers,
                               ColumnSpill *spill) {
  uint32_t reach = 0;
  for (const ServiceStep *each : takers)
    reach = std::max(reach, each->service->reach);
  Expected<std::optional<StepSource::Input>> input = source.open(rank, reach);
  if (!input)
    return input.error();
  if (!*input)
    return BlockRef();
  auto &[block, fields] = **input;
  std::vector<OwedService> owed;
  for (const ServiceStep *each : takers)
    if (fields || !block.outputOf(*each->service))
      owed.push_back({each->service, each->params});
  if (fields)
    runner.applyTo(block, *fields, owed, spill);
  else
    block = runner.apply(std::move(block), owed);
  if (Status read = source.close(); !read)
    return read.error();
  return {std::make_shared<Block>(std::move(block))};
}

bool needsTrial(const ServiceRun &run) {
  return run.latest && !run.isBound &&
         run.step.service->needsTrial(*run.latest);
}

/// Gives the step the params that `specialize` makes of it. What cannot be read
/// here is reported by the second pass.
void runTrial(StepSource &source, ServiceRunner &runner, ServiceRun &run,
              const ColumnSpill *spill) {
  ServiceStep trial{run.step.service, run.step.step, *run.latest};
  for (int32_t rank : source.ranks()) {
    if (run.takes && !run.takes(rank))
      continue;
    std::optional<ColumnSpill> own;
    if (spill)
      own.emplace(spill->folder);
    if (Expected<BlockRef> block =
            filterBlock(source, runner, rank, {&trial}, own ? &*own : nullptr);
        block && *block)
      trial.add(rank, onlyFeatures(**block, *trial.service));
  }
  run.next = runner.specialize(trial, *run.latest);
  run.step.nextParams = run.step.params = run.next.params;
}

} // namespace

std::vector<int32_t> FileSource::ranks() const {
  std::vector<int32_t> all = file.missingRanks;
  std::ranges::transform(file.blocks, std::back_inserter(all),
                         &RecordRange::rank);
  std::ranges::sort(all);
  return all;
}

Expected<std::optional<StepSource::Input>> FileSource::open(int32_t rank,
                                                            uint32_t reach) {
  if (!std::ranges::binary_search(file.blocks, rank, {}, &RecordRange::rank))
    return std::optional<Input>();
  if (!reader) {
    Expected<StepReader> opened = StepReader::open(file);
    if (!opened)
      return opened.error();
    reader = std::move(*opened);
  }
  return std::optional(Input{{.stream = stream, .step = step, .rank = rank},
                             reader->page(rank, reach, onRead)});
}

Status FileSource::close() {
  Status read = reader->pagesWereRead();
  // It would go on failing, and the next rank's pages may be sound.
  if (!read)
    reader.reset();
  return read;
}

void ServiceRun::printSignals() const {
  for (const std::string &signal : next.signals)
    printDiagnostic("ds: service " + quote(step.service->key.name) +
                    " signals " + quote(signal) + " at step " +
                    std::to_string(step.step));
}

Status runStep(StepSource &source, ServiceRunner &runner,
               std::span<ServiceRun> runs, ColumnSpill *spill) {
  for (ServiceRun &run : runs)
    if (needsTrial(run))
      runTrial(source, runner, run, spill);
  Status read;
  for (int32_t rank : source.ranks()) {
    std::vector<ServiceStep *> takers;
    for (ServiceRun &run : runs)
      if (!run.takes || run.takes(rank))
        takers.push_back(&run.step);
    if (takers.empty())
      continue;
    Expected<BlockRef> block = filterBlock(source, runner, rank, takers, spill);
    if (!block && read)
      read = block.error();
    for (ServiceStep *each : takers) {
      if (!block)
        runner.complain(each->service->key.name, block.error());
      each->add(rank, block ? *block : nullptr);
    }
  }
  for (ServiceRun &run : runs)
    if (run.latest && run.step.service->specializes && !needsTrial(run)) {
      run.next = runner.specialize(run.step, *run.latest);
      run.step.nextParams = run.next.params;
    } else if (TrackState::in(run.next.params).awaitsArrivals) {
      run.step.nextParams = run.next.params =
          runner.specialize(run.step, run.next.params).params;
    }
  return read;
}

} // namespace ds
