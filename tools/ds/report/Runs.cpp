#include "tools/ds/report/Runs.h"

#include "runtime/support/Lists.h"
#include "runtime/support/Text.h"
#include "tools/ds/report/Thinning.h"

#include <nlohmann/json.hpp>

namespace ds {
namespace {

constexpr size_t maxEntries = 300, maxBriefEntries = 10;
constexpr size_t maxTiles = 36, maxRankBars = 256;

std::string describe(const note::Change &change) {
  if (!change.added)
    return change.text;
  auto operators =
      transformed(change.added->program.operators, &OperatorSource::name);
  return "now runs " + join(operators, ", then ") +
         (change.text.empty() ? "" : "; " + change.text);
}

/// The first and the last, if there are too many.
void addEntries(Json &run, const RunHistory &history, size_t most) {
  // An event comes before what it causes in the same millisecond.
  std::multimap<int64_t, Json> byTime;
  for (const note::Happened &entry : history.happenings)
    byTime.emplace(entry.unixMs, Json{{"step", entry.step},
                                      {"event", entry.event},
                                      {"text", entry.text}});
  for (const note::Switched &done : switchesOf(history))
    for (const note::Change &change : done.changes)
      byTime.emplace(done.unixMs, Json{{"step", done.previousStep},
                                       {"service", change.planned.key.name},
                                       {"version", change.planned.key.version},
                                       {"text", describe(change)},
                                       {"cause", change.cause}});
  std::vector<Json> all;
  for (auto &[time, entry] : byTime)
    all.emplace_back(std::move(entry))["time"] = time;
  run["entriesInAll"] = all.size();
  if (all.size() > most)
    all.erase(all.begin() + most / 2, all.end() - most / 2);
  run["entries"] = std::move(all);
}

bool isTile(const Json &line) {
  auto has = [&](const char *key, bool (Json::*test)() const) {
    return line.contains(key) && (line[key].*test)();
  };
  return has("stream", &Json::is_string) && has("output", &Json::is_number) &&
         has("by_time", &Json::is_array) &&
         has("blocked_seconds", &Json::is_array) &&
         !line["blocked_seconds"].empty();
}

/// The metrics have more of the early outputs, so this goes by their numbers.
Json chooseTiles(std::map<uint64_t, Json> &lines) {
  Json tiles = Json::array();
  auto last = lines.end();
  std::vector<size_t> wanted = spreadOver(lines.rbegin()->first + 1, maxTiles);
  for (size_t output : wanted)
    if (auto next = lines.lower_bound(output); next != last)
      tiles.push_back(std::move((last = next)->second));
  return tiles;
}

Json describeTiles(const Path &metrics) {
  std::map<std::string, std::map<uint64_t, Json>> byStream;
  readMetrics(metrics, "output", [&](Json line) {
    if (!isTile(line))
      return;
    Json &place = byStream[line["stream"].get<std::string>()]
                          [line["output"].get<uint32_t>()];
    place = std::move(line);
  });
  Json streams = Json::array();
  for (auto &[name, lines] : byStream)
    streams.push_back({{"name", name}, {"tiles", chooseTiles(lines)}});
  return streams;
}

/// Each bar is the slowest of some neighbouring ranks.
void addRanks(Json &run, const RunHistory &history, bool withBars) {
  std::map<int32_t, std::pair<uint64_t, uint64_t>> totals;
  int32_t ranks = 0;
  for (const auto &[writer, tap] : history.taps) {
    ranks = std::max(ranks, tap.rank + 1);
    totals[tap.rank].first += tap.blockedNs;
    totals[tap.rank].second += tap.blocks;
  }
  std::vector<std::pair<double, int32_t>> means;
  for (const auto &[rank, total] : totals)
    if (withBars && total.second > 0)
      means.emplace_back(1e-9 * total.first / total.second, rank);
  Json bars = Json::array();
  for (auto piece : piecesOf(means, maxRankBars)) {
    auto [seconds, rank] = std::ranges::max(piece);
    bars.push_back({{"first", piece.front().second},
                    {"last", piece.back().second},
                    {"rank", rank},
                    {"seconds", seconds}});
  }
  run.update({{"ranks", ranks}, {"bars", std::move(bars)}});
}

} // namespace

Json describeRun(const OutputFolder &output, const std::string &name,
                 const RunHistory &history, bool inFull) {
  Path metrics = metricsPath(output, name);
  Json run = {{"name", name},
              {"inFull", inFull},
              {"streams", inFull ? describeTiles(metrics) : Json::array()}};
  if (Json last = readLastMetrics(metrics, "status"); last.is_object()) {
    Json &status = run["status"];
    for (const char *key : {"state", "seconds", "streams"})
      status[key] = std::move(last[key]);
  }
  run["unstored"] =
      std::ranges::count_if(history.published, [](const auto &each) {
        return !each.second.complete;
      });
  addEntries(run, history, inFull ? maxEntries : maxBriefEntries);
  addRanks(run, history, inFull);
  return run;
}

} // namespace ds
