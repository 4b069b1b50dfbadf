#include "runtime/launch/RunSummary.h"

#include "runtime/store/catalog/Catalog.h"
#include "runtime/store/series/SeriesWriter.h"
#include "runtime/support/Table.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <iomanip>
#include <set>
#include <sstream>

namespace ds {
namespace {

std::string fixed(double value, int digits) {
  std::ostringstream text;
  text << std::fixed << std::setprecision(digits) << value;
  return text.str();
}

std::string formatTime(uint64_t nanoseconds) {
  double ms = static_cast<double>(nanoseconds) / 1e6;
  return ms < 1000 ? fixed(ms, ms < 10 ? 2 : 1) + " ms"
                   : fixed(ms / 1000, 2) + " s";
}

/// A file has more than its fields, and an operator can add some, so this can
/// be negative.
std::string formatSaving(const ServiceSummary &service) {
  if (service.inputBytes == 0)
    return "0 B";
  uint64_t stored = service.bytesOnDisk();
  bool grew = stored > service.inputBytes;
  uint64_t difference =
      grew ? stored - service.inputBytes : service.inputBytes - stored;
  std::string sign = grew ? "-" : "";
  return sign + formatBytes(difference) + " (" + sign +
         fixed(100.0 * static_cast<double>(difference) /
                   static_cast<double>(service.inputBytes),
               1) +
         " %)";
}

void printTaps(std::ostream &out, const RunSummary &summary) {
  if (summary.taps.empty())
    return;
  const note::TapReport &slowest =
      *std::ranges::max_element(summary.taps, {}, &note::TapReport::blockedNs);
  out << "  time blocked:    " << formatTime(slowest.blockedNs)
      << " on the slowest rank (" << slowest.rank << "), "
      << formatTime(slowest.blockedNs / std::max<uint64_t>(slowest.blocks, 1))
      << " a step\n";

  uint64_t logged = 0, dropped = 0;
  for (const note::TapReport &tap : summary.taps) {
    logged += tap.logged;
    dropped += tap.dropped;
  }
  std::vector<std::string> routes;
  if (summary.stager.sharedMemoryBytes > 0)
    routes.push_back(formatBytes(summary.stager.sharedMemoryBytes) +
                     " through shared memory");
  if (summary.stager.fabricBytes > 0)
    routes.push_back(formatBytes(summary.stager.fabricBytes) +
                     " over libfabric");
  if (logged > 0)
    routes.push_back(plural(logged, "block") + " through the taps' logs");
  if (!routes.empty())
    out << "  moved:           " << join(routes) << '\n';
  if (dropped > 0)
    out << "  dropped:         " << plural(dropped, "block")
        << ", for a full buffer or disk\n";
}

void printKernels(std::ostream &out, const RunSummary &summary) {
  const note::StagerReport &stager = summary.stager;
  if (stager.generalKernels == 0)
    return;
  uint64_t inTap = 0, specialized = 0;
  for (const auto &[name, service] : summary.services) {
    inTap += service.blocksInTap;
    specialized += service.blocksSpecialized;
  }
  out << "  kernel versions: " << stager.generalKernels << " general, "
      << stager.specializedKernels << " re-specialized; those did "
      << specialized * 100 / std::max<uint64_t>(inTap, 1)
      << " % of the taps' filtering\n";
}

void printStages(std::ostream &out, const PipelineSummary &pipeline) {
  std::vector<Row> rows = {{"stage", "workers", "steps", "records", "stored",
                            "mean latency", "longest"}};
  for (const StageSummary &stage : pipeline.stages) {
    const StageTotals &total = stage.total;
    rows.push_back(
        {stage.name,
         stage.isOffline ? "offline" : std::to_string(stage.workers),
         std::to_string(total.steps), std::to_string(total.kept),
         stage.leavesFiles ? formatBytes(total.storedBytes) : "-",
         total.steps ? formatSeconds(total.latencySeconds / total.steps) : "-",
         total.steps ? formatSeconds(total.longestLatencySeconds) : "-"});
  }
  if (!pipeline.stages.empty())
    printTable(out, rows);
}

void printFiles(std::ostream &out, const RunSummary &summary) {
  std::vector<std::string> folders;
  for (const auto &[name, service] : summary.services)
    if (service.blocks > 0 && !summary.pipeline.unstored.contains(name) &&
        service.storedBytes > 0)
      folders.push_back(name);
  for (const StageSummary &stage : summary.pipeline.stages)
    if (stage.leavesFiles)
      folders.push_back(stage.name + (stage.hasParts ? ".*" : ""));
  for (const std::string &name : folders)
    out << "  files:           "
        << (summary.output / name /
            (summary.series.contains(name) ? seriesFileName : "step-*.h5"))
               .native()
        << '\n';
}

} // namespace

RunSummary summarize(const OutputFolder &output, const RunHistory &history) {
  RunSummary summary{.output = output.root,
                     .stager = history.stager.value_or(note::StagerReport())};
  summary.restarts = history.restarts;
  std::map<std::string, std::vector<int64_t>> lastSteps;
  for (const Service &service : history.began.services)
    if (service.keepLast > 0)
      lastSteps[service.key.name] = output.steps(service.key.name);
  for (const auto &[key, step] : history.published) {
    ServiceSummary &service = summary.services[step.service.name];
    service.add(step);
    if (auto last = lastSteps.find(step.service.name);
        last != lastSteps.end() &&
        !std::ranges::binary_search(last->second, step.step))
      service.retiredBytes += step.storedBytes;
  }
  for (const auto &[writer, tap] : history.taps)
    if (tap.finalized)
      summary.taps.push_back(tap);
    else if (!history.stager || tap.restarts < history.restarts)
      summary.unaccountedRanks.push_back(tap.rank);
  std::ranges::sort(summary.unaccountedRanks);
  std::set<std::string> changed;
  for (const note::Switched &done : history.switches)
    for (const note::Change &change : done.changes)
      changed.insert(change.planned.key.name);
  for (const Service &service : history.began.services)
    if (!summary.services.contains(service.key.name) &&
        service.selection == Selection() && !changed.contains(service.key.name))
      summary.unfed[service.key.name] = service.input;
  return summary;
}

void RunSummary::addSeries(const std::string &service,
                           const std::string &firstRun) {
  OutputFolder folder{output};
  std::vector<int64_t> files = folder.steps(service);
  uint64_t sizeBytes = stampOf(seriesFile(folder, service)).sizeBytes;
  if (sizeBytes == 0 &&
      (files.empty() || !isForSeries(folder.stepFile(service, files.back()))))
    return;
  series[service] = straySteps(
      folder, service, [&](const std::string &run) { return run >= firstRun; });
  if (files.empty() && services.contains(service))
    services[service].storedBytes = sizeBytes;
}

bool RunSummary::whole() const {
  return std::ranges::all_of(
             series, [](const auto &each) { return each.second.empty(); }) &&
         keptLogs == 0 && windowsAreStored && pipeline.isSound() &&
         std::ranges::none_of(
             pipeline.stages,
             [](const auto &stage) { return stage.total.endedBadly; }) &&
         unaccountedRanks.empty() &&
         std::ranges::all_of(
             taps, [](const auto &tap) { return tap.dropped == 0; }) &&
         std::ranges::all_of(services, [](const auto &each) {
           return each.second.incompleteSteps.empty();
         });
}

std::string RunSummary::render(bool isVerbose) const {
  std::ostringstream out;
  std::vector<Row> rows = {{"service", "version", "steps", "records seen",
                            "kept", "stored", "bytes saved", "run in tap"}};
  for (const auto &[name, service] : services)
    rows.push_back(
        {name, std::to_string(service.version), std::to_string(service.steps),
         std::to_string(service.seen), std::to_string(service.kept),
         pipeline.unstored.contains(name) ? "-"
                                          : formatBytes(service.bytesOnDisk()),
         formatSaving(service),
         std::to_string(service.blocksInTap) + "/" +
             std::to_string(service.blocks)});
  out << (services.empty() ? "ds: no steps were written\n" : "ds: summary\n");
  if (!services.empty())
    printTable(out, rows);
  printStages(out, pipeline);
  printTaps(out, *this);
  if (isVerbose)
    printKernels(out, *this);
  if (restarts > 0)
    out << "  restarted:       the staging area, " << plural(restarts, "time")
        << '\n';
  if (recoveredFiles > 0)
    out << "  recovered:       " << plural(recoveredFiles, "step file")
        << ", from logs\n";
  printFiles(out, *this);

  for (const auto &[name, stream] : unfed)
    out << "ds: warning: the service " << quote(name)
        << " got nothing: no rank wrote the stream " << quote(stream) << '\n';
  for (const auto &[name, service] : services)
    if (!service.incompleteSteps.empty())
      out << "ds: error: " << plural(service.incompleteSteps.size(), "step")
          << " of " << quote(name) << " could not be stored whole: "
          << listNumbers(service.incompleteSteps) << '\n';
  for (const auto &[name, strays] : series)
    if (!strays.empty())
      out << "ds: error: the series of " << quote(name) << " lacks "
          << plural(strays.size(), "step")
          << ", each of which is in a file of its own: " << listNumbers(strays)
          << ". A series needs the same fields and shapes in every step\n";
  for (const StageSummary &stage : pipeline.stages)
    if (stage.total.endedBadly)
      out << "ds: error: the program of " << quote(stage.name)
          << " failed after its last step\n";
  if (!unaccountedRanks.empty())
    out << "ds: error: steps may be missing: the stager died, and these ranks "
           "did not reach ds_finalize: "
        << listNumbers(unaccountedRanks) << '\n';
  if (keptLogs + earlierLogs > 0)
    out << "ds: note: blocks that are in no complete file are kept in "
        << plural(keptLogs + earlierLogs, "log") << " under "
        << quote(OutputFolder{output}.state().native())
        << "; once the cause is mended, run `ds recover`, with -c if it was in "
           "a service\n";
  return out.str() + pipeline.describeDebts(output);
}

} // namespace ds
