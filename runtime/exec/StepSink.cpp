#include "runtime/exec/StepSink.h"

#include "runtime/journal/Log.h"
#include "runtime/store/write/Retention.h"
#include "runtime/store/write/StepShare.h"
#include "runtime/support/Text.h"

namespace ds {

std::optional<StoredStep> StepSink::publish(const ServiceStep &step,
                                            const std::string &stamp) {
  Expected<FeatureSet> features = runner.mergedFeatures(step);
  bool hasWindow = step.service->program.reduction.window.has_value();
  auto write = [&]() -> Expected<StoredStep> {
    if (!hasWindow)
      return writeStep(output, stamp.empty() ? run : stamp, step,
                       std::move(*features), usualFields(*step.service));
    ServiceStep own = step;
    auto outlines = outlineShare(output, step, 0, /*byRank=*/false);
    Expected<MergedStep> merged =
        outlines ? mergeOutlines(own, std::move(*outlines)) : outlines.error();
    return merged ? addToWindow(own, std::move(*merged), std::move(*features),
                                stamp)
                  : merged.error();
  };
  Expected<StoredStep> stored = features ? write() : features.error();
  if (!stored) {
    runner.complain(step.service->key.name, stored.error());
    return std::nullopt;
  }
  if (!hasWindow)
    notePublished(*step.service, *stored);
  return std::move(*stored);
}

Expected<StoredStep> StepSink::addToWindow(const ServiceStep &step,
                                           MergedStep merged,
                                           FeatureSet features,
                                           const std::string &stamp) {
  const std::string &name = step.service->key.name;
  StoredStep stored{merged.summary};
  Expected<bool> mayBeReady = WindowStore(output, name)
                                  .add(stamp.empty() ? run : stamp, step,
                                       std::move(merged), std::move(features));
  if (!mayBeReady)
    return mayBeReady.error();
  // Only one process at a time may publish windows.
  if (*mayBeReady && !unindexed)
    for (const note::Published &file : publishWindows(name, false)) {
      stored.summary.kept += file.kept;
      stored.summary.storedBytes += file.storedBytes;
    }
  return stored;
}

std::vector<note::Published>
StepSink::closeWindows(const std::string &service) {
  return publishWindows(service, /*isOver=*/true);
}

/// A window that fails keeps its pieces, and is tried again at the end.
std::vector<note::Published> StepSink::publishWindows(const std::string &name,
                                                      bool isOver) {
  std::vector<note::Published> summaries;
  for (auto &[service, file, isPartial] :
       WindowStore(output, name).publish(isOver)) {
    if (!file)
      runner.complain(name, file.error());
    else if (isPartial)
      index(file->entry);
    else
      notePublished(*service, *file);
    summaries.push_back(file ? file->summary : note::Published{{name, 1}});
  }
  return summaries;
}

bool closeWindows(const OutputFolder &output) {
  CompileWorker compiler;
  ServiceRunner runner(compiler);
  StepSink sink(runner, output, "");
  bool succeeded = true;
  for (const std::string &service : WindowStore::services(output))
    for (const note::Published &file : sink.closeWindows(service))
      succeeded &= file.complete;
  sink.finishIndexing({});
  return succeeded;
}

bool StepSink::moveToSeries(const Service &service, StoredStep &stored) {
  const std::string &name = service.key.name;
  if (!service.storesSeries || !stored.entry.complete || !isIndexed)
    return false;
  SeriesWriter &writer =
      series.try_emplace(name, output, name, service.sync).first->second;
  if (unindexed || writer.isLate(stored.entry.step)) {
    ungathered.push_back({name, stored.entry.step});
    return true;
  }
  Status moved = writer.gather({stored.entry.step});
  if (moved)
    stored.summary.storedBytes = writer.rowBytes();
  else
    runner.complain(name, moved.error());
  return bool(moved);
}

void StepSink::notePublished(const Service &service, StoredStep &stored) {
  if (!moveToSeries(service, stored))
    index(stored.entry);
  if (service.keepLast == 0)
    return;
  // Steps need not finish in order.
  Checkpoints &kept = checkpoints[service.key];
  kept = {service.keepLast, std::max(kept.newest, stored.entry.step)};
  retire(service.key.name, kept);
  for (const StoredField &field : stored.fields)
    if (stored.entry.complete && field.hasHoles())
      runner.printOnce(
          service.key.name,
          "ds: warning: no rank has some cells of " + quote(field.field.name) +
              " in the service " + quote(service.key.name) +
              ", so keep_last spares the steps that have them all");
}

void StepSink::index(const StepEntry &entry) {
  // The step is safe without it, and `ds recover` can make up the loss.
  if (unindexed)
    unindexed->push_back(entry);
  else if (Status added =
               isIndexed
                   ? LogWriter(output.index()).append(entry, /*sync=*/false)
                   : Status();
           !added)
    runner.printOnce("", "ds: warning: " + added.error().message);
}

void StepSink::retire(const std::string &service, Checkpoints kept) {
  if (Status retired =
          retireOldSteps(output, run, service, kept.newest, kept.keepLast);
      !retired)
    runner.printOnce("", "ds: warning: " + retired.error().message);
}

void StepSink::finishIndexing(const Communicator &comm) {
  std::map<std::string, std::vector<int64_t>> late;
  for (const auto &entries : comm.share(std::exchange(ungathered, {})))
    for (const StepEntry &entry : entries)
      late[entry.service].push_back(entry.step);
  for (const auto &[name, steps] : late)
    if (Status moved =
            comm.isLead() ? SeriesWriter(output, name).gather(steps) : Status();
        !moved)
      runner.complain(name, moved.error());
  if (!unindexed)
    return;
  for (const auto &entries :
       comm.share(*std::exchange(unindexed, std::nullopt)))
    for (size_t i = 0; comm.isLead() && i < entries.size(); ++i)
      index(entries[i]);
  // Another member may have finished an older step after these.
  for (const auto &[service, kept] : checkpoints)
    retire(service.name, kept);
}

} // namespace ds
