#include "runtime/pipeline/Ledger.h"

#include "runtime/support/Clock.h"
#include "runtime/support/Text.h"

#include <fcntl.h>
#include <fstream>
#include <nlohmann/json.hpp>
#include <unistd.h>

namespace ds {
namespace {

using State = Flow::State;

Json toJson(const ledger::Finished &entry) {
  Json line = {{"kind", entry.state == State::Failed ? "failed"
                        : entry.wasRun               ? "done"
                                                     : "skipped"},
               {"stage", entry.task.name},
               {"step", entry.task.step}};
  if (entry.state == State::Failed)
    line["why"] = entry.why;
  else if (entry.wasRun)
    line.update({{"has_file", entry.state == State::Stored},
                 {"kept", entry.kept},
                 {"stored_bytes", entry.storedBytes},
                 {"run_seconds", entry.runSeconds},
                 {"latency_seconds", entry.latencySeconds},
                 {"total_seconds", entry.totalSeconds}});
  if (!entry.carry.empty())
    line["carry"] = entry.carry;
  return line;
}

Json toJson(const ledger::Turned &entry) {
  return {{"kind", entry.on ? "start" : "stop"},
          {"stage", entry.from.name},
          {"step", entry.from.step},
          {"events", entry.eventsHeard},
          {"command", entry.isCommand}};
}

Json toJson(const ledger::Traded &entry) {
  Json workers = Json::object(), pinned = Json::array();
  for (const auto &[stage, share] : entry.shares) {
    workers[stage] = share.workers;
    if (share.isPinned)
      pinned.push_back(stage);
  }
  return {{"kind", "trade"},
          {"workers", workers},
          {"pinned", pinned},
          {"why", entry.why}};
}

Json toJson(const ledger::Reopened &) { return {{"kind", "recovery"}}; }

Json toJson(const ledger::EndedBadly &entry) {
  return {{"kind", "ended_badly"}, {"stage", entry.stage}};
}

/// Throws if a member is missing, or of another type.
std::optional<ledger::Entry> fromJson(const Json &line) {
  auto kind = line.at("kind").get<std::string>();
  if (kind == "recovery")
    return ledger::Reopened();
  if (kind == "ended_badly")
    return ledger::EndedBadly{line.at("stage")};
  if (kind == "trade") {
    ledger::Traded trade{.why = line.at("why")};
    for (const auto &each : line.at("workers").items())
      trade.shares[each.key()].workers = each.value();
    for (const Json &stage : line.at("pinned"))
      trade.shares[stage].isPinned = true;
    return trade;
  }
  StageStep task{line.at("stage"), line.at("step")};
  if (kind == "start" || kind == "stop")
    return ledger::Turned{task, kind == "start", line.at("events"),
                          line.value("command", false)};
  if (kind == "skipped")
    return ledger::Finished{task, State::Skipped, /*wasRun=*/false};
  if (kind == "failed")
    return ledger::Finished{task, State::Failed, true, line.at("why")};
  if (kind != "done")
    return std::nullopt;
  return ledger::Finished{.task = task,
                          .state = line.at("has_file") ? State::Stored
                                                       : State::Skipped,
                          .kept = line.at("kept"),
                          .storedBytes = line.at("stored_bytes"),
                          .runSeconds = line.at("run_seconds"),
                          .latencySeconds = line.at("latency_seconds"),
                          .totalSeconds = line.at("total_seconds"),
                          .carry = line.value("carry", "")};
}

} // namespace

Status readLedger(const Path &path,
                  const std::function<void(ledger::Entry)> &visit) {
  std::ifstream file(path);
  if (!file && errno != ENOENT)
    return systemError("read", path);
  for (std::string text; std::getline(file, text) && !file.eof();) {
    std::optional<ledger::Entry> entry;
    try {
      Json line = Json::parse(text);
      if (line.at("format") > ledgerFormatVersion)
        return Error{quote(path.native()) + " is from a later release"};
      entry = fromJson(line);
    } catch (const Json::exception &) {
      // What a damaged line recorded is done again, which does no harm.
      continue;
    }
    if (entry)
      visit(std::move(*entry));
  }
  return file.bad() ? systemError("read", path) : Status();
}

void LedgerWriter::add(const ledger::Entry &entry) {
  Json line = {{"format", ledgerFormatVersion},
               {"unix_ms", unixMilliseconds()}};
  line.update(std::visit([](const auto &each) { return toJson(each); }, entry));
  pending += toLine(line) + '\n';
}

/// Writing goes on after the last whole line.
Status LedgerWriter::open() {
  FileDescriptor opened(
      ::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666));
  Expected<uint64_t> end =
      opened ? fileSize(opened.get()) : systemError("write", path);
  if (!end)
    return end.error();
  for (char last = 0; *end > 0; --*end) {
    if (pread(opened.get(), &last, 1, off_t(*end - 1)) != 1)
      return systemError("read", path);
    if (last == '\n')
      break;
  }
  if (ftruncate(opened.get(), off_t(*end)) != 0)
    return systemError("write", path);
  file = std::move(opened);
  sizeBytes = *end;
  return syncs ? syncPath(path.parent_path()) : Status();
}

Status LedgerWriter::commit() {
  if (pending.empty())
    return {};
  Status written = file ? Status() : open();
  if (written)
    written = writeAt(file.get(), sizeBytes, asBytes(pending), path);
  if (written && syncs && fdatasync(file.get()) != 0)
    written = systemError("write", path);
  if (written)
    sizeBytes += std::exchange(pending, {}).size();
  return written;
}

} // namespace ds
