#include "tools/ds/terminal/StatusText.h"

#include "runtime/support/Clock.h"
#include "runtime/support/Table.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <sstream>

namespace ds {
namespace {

std::string format(const char *pattern, auto... values) {
  char text[64];
  std::snprintf(text, sizeof(text), pattern, values...);
  return text;
}

/// The controls, and the marks that reorder or break a line.
bool isActedOn(uint32_t code) {
  return code < 0x20 || (code >= 0x7f && code < 0xa0) ||
         (code >= 0x2028 && code <= 0x202e) ||
         (code >= 0x2066 && code <= 0x2069);
}

std::string textAt(const Json &root, const std::string &pointer) {
  const Json &value = lookUp(root, pointer);
  return value.is_string() ? printable(value.get<std::string>())
         : value.is_null() ? "-"
                           : toLine(value);
}

double numberAt(const Json &root, const std::string &pointer) {
  const Json &value = lookUp(root, pointer);
  return value.is_number() ? std::clamp(value.get<double>(), 0.0, 1e19) : 0;
}

std::string show(const Json &root, const std::string &pointer,
                 std::string (*formatter)(double)) {
  return lookUp(root, pointer).is_number() ? formatter(numberAt(root, pointer))
                                           : "-";
}

std::string asSize(double size) { return formatBytes(uint64_t(size)); }
std::string asByteRate(double size) { return asSize(size) + "/s"; }
std::string asRate(double steps) {
  return format(steps < 100 ? "%.3g" : "%.0f", steps);
}
std::string asDuration(double seconds) {
  auto whole = static_cast<unsigned long long>(seconds);
  return whole < 100 ? formatSeconds(seconds)
                     : format("%llu:%02llu:%02llu", whole / 3600,
                              whole / 60 % 60, whole % 60);
}

std::string describeValue(const Json &value) {
  constexpr size_t mostShown = 9;
  if (!value.is_array())
    return value.is_number_float() ? format("%.7g", value.get<double>())
                                   : textAt(value, "");
  std::vector<std::string> shown;
  for (size_t i = 0; i < std::min(value.size(), mostShown); ++i)
    shown.push_back(value[i].is_array() ? "..." : describeValue(value[i]));
  if (value.size() > mostShown)
    shown.back() = "...";
  return "[" + join(shown) + "]";
}

std::string headline(const JobStatus &status) {
  const Json &figures = status.figures;
  std::string run = textAt(figures, "/run");
  if (status.state == JobState::Running)
    return "run " + run + ": running for " +
           show(figures, "/seconds", asDuration) + ", with " +
           plural(listAt(figures, "/stagers").size(), "stager");
  if (lookUp(figures, "/run").is_null())
    return "this folder has no record of a run";
  std::string line = status.state == JobState::Ended
                         ? "the last run, " + run + ", has ended"
                         : "run " + run + ": no stager answers";
  if (double then = numberAt(figures, "/unix_ms"); then > 0)
    line += "; as of " +
            asDuration(std::max(0.0, (unixMilliseconds() - then) / 1000)) +
            " ago";
  return line;
}

const Json &streamOf(const Json &figures, const Json &service) {
  for (const Json &stream : listAt(figures, "/streams"))
    if (lookUp(stream, "/name") == lookUp(service, "/stream"))
      return stream;
  return lookUp(figures, "/none");
}

/// What its row cannot say.
std::vector<std::string> remarksOn(const Json &service) {
  std::vector<std::string> remarks;
  if (double count = numberAt(service, "/incomplete_steps"); count > 0)
    remarks.push_back(plural(uint64_t(count), "step") + " not whole");
  for (std::string name : {"ranks", "steps", "every", "history"}) {
    std::string value = textAt(service, "/selection/" + name);
    std::string usual = name == "every" ? "1" : name == "history" ? "0" : "all";
    if (value != usual && value != "-")
      remarks.push_back(name + " " + value);
  }
  if (const Json &params = lookUp(service, "/params"); params.is_object())
    for (const auto &[name, value] : params.items()) {
      bool isAlone = listAt(service, "/operators").size() == 1;
      remarks.push_back(
          printable(isAlone ? name.substr(name.rfind('.') + 1) : name) + " = " +
          describeValue(value));
    }
  return remarks;
}

void printServices(std::ostream &out, const Json &figures) {
  std::vector<Row> rows = {{"service", "place", "ver", "steps", "steps/s",
                            "input", "kept", "stored", "queue", "blocked",
                            "to data"}};
  for (const Json &service : listAt(figures, "/services")) {
    std::string state = textAt(service, "/state");
    std::string place = textAt(service, "/placement");
    if (state == "paused" || state == "removed")
      place = state;
    else if (lookUp(service, "/automatic") == true)
      place += " (auto)";
    rows.push_back(
        {textAt(service, "/name"), place, textAt(service, "/version"),
         textAt(service, "/steps"), show(service, "/per_second/steps", asRate),
         show(service, "/per_second/input_bytes", asByteRate),
         show(service, "/share_kept", formatShare),
         show(service, "/stored_bytes", asSize),
         textAt(service, "/queued_steps"),
         show(streamOf(figures, service), "/blocked/mean_seconds",
              formatSeconds),
         show(service, "/time_to_data/mean_seconds", formatSeconds)});
  }
  if (rows.size() > 1)
    printTable(out << '\n', rows, 2);
}

void printStream(std::ostream &out, const Json &stream) {
  auto ranks = uint64_t(numberAt(stream, "/ranks"));
  auto outputs = uint64_t(numberAt(stream, "/outputs"));
  out << "\n  stream " << textAt(stream, "/name") << ": ";
  if (outputs == 0) {
    out << (ranks ? plural(ranks, "rank") + ", no output is finished yet\n"
                  : "no rank has opened it\n");
    return;
  }
  out << plural(ranks, "rank") << ", " << plural(outputs, "output")
      << ", up to step " << textAt(stream, "/last_step") << "; "
      << show(stream, "/input_bytes", asSize) << " put, "
      << show(stream, "/sent_bytes", asSize) << " sent\n    blocked:       "
      << show(stream, "/blocked/mean_seconds", formatSeconds) << " a step";
  if (lookUp(stream, "/blocked/share").is_number())
    out << ", " << show(stream, "/blocked/share", formatShare)
        << " of the ranks' time";
  std::vector<std::string> slowest;
  for (const Json &rank : listAt(stream, "/slowest_ranks"))
    slowest.push_back(textAt(rank, "/rank") + " (" +
                      show(rank, "/mean_seconds", formatSeconds) + ")");
  out << "\n    slowest ranks: " << join(slowest) << '\n';
}

void printStages(std::ostream &out, const Json &figures) {
  std::vector<Row> rows = {{"stage", "state", "workers", "steps", "queued",
                            "owed", "latency", "goal"}};
  for (const Json &stage : listAt(figures, "/pipeline/stages"))
    rows.push_back({textAt(stage, "/name"), textAt(stage, "/state"),
                    textAt(stage, "/workers"), textAt(stage, "/steps"),
                    textAt(stage, "/queued_steps"),
                    textAt(stage, "/owed_steps"),
                    show(stage, "/latency_seconds", formatSeconds),
                    show(stage, "/goal_seconds", formatSeconds)});
  if (rows.size() == 1)
    return;
  printTable(out << '\n', rows, 2);
  out << "  spare workers: " << textAt(figures, "/pipeline/spare_workers")
      << " of " << textAt(figures, "/pipeline/workers") << '\n';
  if (const Json &trades = listAt(figures, "/pipeline/trades"); !trades.empty())
    out << "  last trade: " << textAt(trades.back(), "") << '\n';
}

void printStagers(std::ostream &out, const Json &figures) {
  constexpr size_t mostShown = 8;
  std::vector<const Json *> stagers;
  const Json &all = listAt(figures, "/stagers");
  for (const Json &stager : all)
    stagers.push_back(&stager);
  if (stagers.size() > mostShown) {
    std::ranges::sort(stagers, {}, [](const Json *stager) {
      return std::pair(-numberAt(*stager, "/queues/used_bytes"), stager);
    });
    stagers.resize(mostShown);
  }
  std::vector<Row> rows = {
      {"stager", "host", "pid", "blocks to pull", "steps held", "memory"}};
  for (const Json *stager : stagers)
    rows.push_back({std::to_string(stager - &all[0]), textAt(*stager, "/host"),
                    textAt(*stager, "/pid"),
                    textAt(*stager, "/queues/blocks_to_pull"),
                    textAt(*stager, "/queues/held_steps"),
                    show(*stager, "/queues/used_bytes", asSize) + " of " +
                        show(*stager, "/queues/memory_bytes", asSize)});
  if (!stagers.empty())
    printTable(out << '\n', rows, 2);
  if (all.size() > mostShown)
    out << "  and " << all.size() - mostShown << " more that hold no more\n";
}

} // namespace

std::string printable(const std::string &text) {
  std::string shown;
  for (char32_t code : decodeUtf8(text))
    shown += isActedOn(code) ? format("\\u%04x", unsigned{code})
                             : encodeUtf8({&code, 1});
  return shown;
}

std::string renderStatus(const JobStatus &status) {
  std::ostringstream out;
  out << headline(status) << '\n';
  printServices(out, status.figures);
  const char *gap = "\n";
  for (const Json &service : listAt(status.figures, "/services"))
    if (std::vector<std::string> remarks = remarksOn(service); !remarks.empty())
      out << std::exchange(gap, "") << "  " << textAt(service, "/name") << ": "
          << join(remarks) << '\n';
  for (const Json &stream : listAt(status.figures, "/streams"))
    printStream(out, stream);
  printStages(out, status.figures);
  printStagers(out, status.figures);
  return out.str();
}

} // namespace ds
