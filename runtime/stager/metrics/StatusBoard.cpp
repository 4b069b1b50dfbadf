#include "runtime/stager/metrics/StatusBoard.h"

#include "runtime/stager/metrics/MetricsCollector.h"
#include "runtime/support/Lists.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <nlohmann/json.hpp>
#include <set>

namespace ds {
namespace {

constexpr std::chrono::seconds markInterval(1), rateWindow(10);
constexpr size_t maxRanksInLine = 256, maxParamValues = 64;

/// To the microsecond, which keeps lines short.
double tidy(double seconds) { return std::round(seconds * 1e6) / 1e6; }

Json ratio(uint64_t part, uint64_t whole) {
  return whole > 0 ? Json(double(part) / double(whole)) : Json();
}

Json describeValue(const Param &param, double value) {
  if (param.isBool)
    return value != 0;
  if (!std::isfinite(value))
    return std::isnan(value) ? "nan" : value > 0 ? "inf" : "-inf";
  return value;
}

/// Integers are read as they are, since a double cannot hold every id.
Json describeValues(const Param &param) {
  std::vector<double> values = valuesOf(param);
  Json all = Json::array();
  for (size_t i = 0; i < std::min(values.size(), maxParamValues); ++i) {
    auto exactly = [&]<class Integer>(Integer value) {
      std::memcpy(&value, &param.value[i * sizeof(value)], sizeof(value));
      return value;
    };
    if (param.type == ScalarType::I64)
      all.push_back(exactly(int64_t()));
    else if (param.type == ScalarType::U64)
      all.push_back(exactly(uint64_t()));
    else if (param.type < ScalarType::F16 && !param.isBool)
      all.push_back(int64_t(values[i]));
    else
      all.push_back(describeValue(param, values[i]));
  }
  return param.shape.empty() ? all[0] : all;
}

Json describeService(const LiveService &live, const std::string &stream) {
  const PlannedService &planned = live.planned;
  const Selection &selection = planned.selection;
  Json params = Json::object(), operators = Json::array();
  for (const Param &param : planned.params)
    if (!param.recalls)
      params[param.op + "." + param.name] = describeValues(param);
  for (const OperatorSource &source : live.service->program.operators)
    operators.push_back(source.name);
  return {{"name", planned.key.name},
          {"stream", stream},
          {"state", live.isPaused ? "paused" : "running"},
          {"version", planned.key.version},
          {"operators", std::move(operators)},
          {"placement", planned.placeOf(*live.service).render()},
          {"automatic", planned.place.kind == Placement::Auto},
          {"selection",
           {{"ranks", selection.ranks.render()},
            {"steps", selection.steps.render()},
            {"every", selection.every},
            {"history", selection.history}}},
          {"params", std::move(params)}};
}

Json describeQueues(const Backlog &backlog, uint64_t memoryBytes) {
  return {{"blocks_to_pull", backlog.blocksToPull},
          {"held_steps", backlog.heldSteps},
          {"used_bytes", backlog.usedBytes},
          {"memory_bytes", memoryBytes}};
}

std::string describeOutput(StepTimes times) {
  std::ranges::sort(times.ranks, {}, &RankTime::blockedNs);
  size_t count = times.ranks.size(), shown = std::min(count, maxRanksInLine);
  Json ranks = Json::array(), seconds = Json::array();
  for (size_t i = 0; i < shown; ++i) {
    const RankTime &time =
        times.ranks[shown > 1 ? i * (count - 1) / (shown - 1) : 0];
    ranks.push_back(time.rank);
    seconds.push_back(tidy(time.meanSeconds()));
  }
  Json line = beginMetrics("output");
  line.update({{"stream", times.stream},
               {"output", times.ordinal},
               {"step", times.step},
               {"ranks", count},
               {"input_bytes", times.inputBytes},
               {"by_time", std::move(ranks)},
               {"blocked_seconds", std::move(seconds)}});
  return toLine(line) + '\n';
}

} // namespace

void ServiceTotals::add(const note::Published &step) {
  version = std::max(version, step.service.version);
  ++steps;
  seen += step.seen;
  kept += step.kept;
  inputBytes += step.inputBytes;
  storedBytes += step.storedBytes;
  blocks += step.blocks;
  blocksInTap += step.blocksInTap;
  blocksSpecialized += step.blocksSpecialized;
  if (!step.complete)
    incompleteSteps.push_back(step.step);
  lastStep = std::max(lastStep, step.step);
}

Json ServiceTotals::describe(uint64_t queuedSteps) const {
  return {{"steps", steps},
          {"incomplete_steps", incompleteSteps.size()},
          {"last_step", steps > 0 ? Json(lastStep) : Json()},
          {"seen", seen},
          {"kept", kept},
          {"share_kept", ratio(kept, seen)},
          {"input_bytes", inputBytes},
          {"stored_bytes", storedBytes},
          {"blocks", blocks},
          {"blocks_in_tap", blocksInTap},
          {"queued_steps", queuedSteps}};
}

void RecentRate::add(Instant now, Amount total) {
  if (marks.size() > 1 &&
      marks.back().time - marks[marks.size() - 2].time < markInterval)
    marks.pop_back();
  marks.push_back({now, total});
  while (marks.size() > 2 && now - marks[1].time >= rateWindow)
    marks.pop_front();
}

std::optional<RecentRate::Amount> RecentRate::perSecond(Instant now) const {
  if (marks.size() < 2 || marks.back().time == marks.front().time)
    return std::nullopt;
  const Amount &first = marks.front().total, &last = marks.back().total;
  double steps = last.steps - first.steps;
  double span = secondsOf(marks.back().time - marks.front().time);
  span = std::max(span, secondsOf(now - marks.front().time) - span / steps);
  return Amount{steps / span, (last.inputBytes - first.inputBytes) / span,
                (last.storedBytes - first.storedBytes) / span};
}

StatusBoard::StatusBoard(std::string run, uint32_t stagers,
                         uint64_t memoryBytes, Instant began)
    : run(std::move(run)), memoryBytes(memoryBytes), began(began),
      stagers(stagers) {}

void StatusBoard::note(const note::Published &step, Instant now) {
  Totals &sum = totals[step.service.name];
  sum.add(step);
  sum.rate.add(now, {double(sum.steps), double(sum.inputBytes),
                     double(sum.storedBytes)});
}

std::string StatusBoard::note(StagerMetrics figures,
                              const std::vector<LiveStream> &streams) {
  std::string lines;
  for (const StepTimes &share : std::exchange(figures.sampled, {})) {
    auto [entry, isFirst] =
        partial.try_emplace({share.stream, share.ordinal}, share);
    StepTimes &all = entry->second;
    if (!isFirst) {
      all.inputBytes += share.inputBytes;
      appendAll(all.ranks, share.ranks);
    }
    auto stream = std::ranges::find(streams, share.stream, &LiveStream::name);
    if (stagers.size() == 1 ||
        (stream != streams.end() && std::ssize(all.ranks) == stream->ranks)) {
      lines += describeOutput(std::move(all));
      partial.erase(entry);
    }
  }
  uint32_t sender = figures.stager;
  stagers.at(sender) = std::move(figures);
  return lines;
}

Json StatusBoard::describeStream(const LiveStream &stream) const {
  StreamMetrics sum;
  for (const StagerMetrics &stager : stagers)
    for (const StreamMetrics &own : stager.streams) {
      if (own.name != stream.name)
        continue;
      sum.outputs = std::max(sum.outputs, own.outputs);
      sum.lastStep = std::max(sum.lastStep, own.lastStep);
      sum.lastBlockedNs = std::max(sum.lastBlockedNs, own.lastBlockedNs);
      for (auto member :
           {&StreamMetrics::blocks, &StreamMetrics::inputBytes,
            &StreamMetrics::sentBytes, &StreamMetrics::blockedNs,
            &StreamMetrics::laterBlockedNs, &StreamMetrics::laterElapsedNs})
        sum.*member += own.*member;
      appendAll(sum.slowest, own.slowest);
    }
  keepSlowest(sum.slowest);
  Json slowest = Json::array(), blocked;
  for (const RankTime &time : sum.slowest)
    slowest.push_back(
        {{"rank", time.rank}, {"mean_seconds", tidy(time.meanSeconds())}});
  if (sum.blocks > 0)
    blocked = {{"mean_seconds", tidy(1e-9 * sum.blockedNs / sum.blocks)},
               {"last_seconds", tidy(1e-9 * sum.lastBlockedNs)},
               {"share", ratio(sum.laterBlockedNs, sum.laterElapsedNs)}};
  return {{"name", stream.name},
          {"ranks", stream.ranks},
          {"outputs", sum.outputs},
          {"last_step", sum.outputs > 0 ? Json(sum.lastStep) : Json()},
          {"blocks", sum.blocks},
          {"input_bytes", sum.inputBytes},
          {"sent_bytes", sum.sentBytes},
          {"blocked", std::move(blocked)},
          {"slowest_ranks", std::move(slowest)}};
}

void StatusBoard::addMetrics(Json &service, const std::string &name,
                             bool isRunning, Instant now) const {
  static const Totals none;
  const Totals &sum = totals.contains(name) ? totals.at(name) : none;
  uint64_t queued = 0;
  std::optional<TimeToData> worst;
  for (const StagerMetrics &stager : stagers) {
    for (const Backlog::Owed &owed : stager.backlog.owed)
      if (owed.service == name)
        queued = std::max(queued, owed.steps);
    for (const TimeToData &own : stager.delays)
      if (own.service == name) {
        TimeToData old = worst.value_or(TimeToData());
        worst = {name, 1, std::max(old.sum, own.sum / own.steps),
                 std::max(old.last, own.last), std::max(old.max, own.max)};
      }
  }
  Json rate, delay;
  if (auto recent = isRunning ? sum.rate.perSecond(now) : std::nullopt)
    rate = {{"steps", recent->steps},
            {"input_bytes", std::round(recent->inputBytes)},
            {"stored_bytes", std::round(recent->storedBytes)}};
  if (worst)
    delay = {{"mean_seconds", tidy(worst->sum)},
             {"last_seconds", tidy(worst->last)},
             {"max_seconds", tidy(worst->max)}};
  service.update(sum.describe(queued));
  service["per_second"] = std::move(rate);
  service["time_to_data"] = std::move(delay);
}

std::string StatusBoard::status(const std::vector<LiveStream> &streams, Use use,
                                Instant now, int64_t unixMs) const {
  Json services = Json::array(), described = Json::array();
  std::set<std::string> listed;
  for (const LiveStream &stream : streams) {
    described.push_back(describeStream(stream));
    for (const LiveService &live : stream.services) {
      const std::string &name = *listed.insert(live.planned.key.name).first;
      addMetrics(services.emplace_back(describeService(live, stream.name)),
                 name, !live.isPaused, now);
    }
  }
  for (const auto &[name, sum] : totals)
    if (!listed.contains(name))
      addMetrics(services.emplace_back(Json{{"name", name},
                                            {"state", "removed"},
                                            {"version", sum.version}}),
                 name, /*isRunning=*/false, now);

  Backlog all;
  Json each = Json::array();
  for (const StagerMetrics &stager : stagers) {
    all.blocksToPull += stager.backlog.blocksToPull;
    all.usedBytes += stager.backlog.usedBytes;
    all.heldSteps = std::max(all.heldSteps, stager.backlog.heldSteps);
    if (use == Use::Answer)
      each.push_back({{"host", stager.host},
                      {"queues", describeQueues(stager.backlog, memoryBytes)}});
  }
  Json status = beginMetrics("status");
  status.update(
      {{"state", use == Use::LastLine ? "ended" : "running"},
       {"run", run},
       {"unix_ms", unixMs},
       {"seconds", tidy(secondsOf(now - began))},
       {"services", std::move(services)},
       {"streams", std::move(described)},
       {"queues", describeQueues(all, memoryBytes * stagers.size())}});
  if (use == Use::Answer)
    status["stagers"] = std::move(each);
  return toLine(status);
}

} // namespace ds
