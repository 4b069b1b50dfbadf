#include "runtime/stager/metrics/Monitor.h"

#include "runtime/support/Warnings.h"

#include <algorithm>
#include <unistd.h>

namespace ds {
namespace {

/// If the disk falls this far behind, lines are left out.
constexpr uint64_t maxUnwrittenBytes = 4 << 20;

/// The lead hears fewer than a thousand a second, however many stagers it has.
Milliseconds tellingInterval(TreeRank treeRank) {
  return Milliseconds(250 + treeRank.count);
}

/// A run of days should not leave a line for each second.
Clock::duration lineInterval(Clock::duration elapsed) {
  return std::clamp<Clock::duration>(elapsed / 1000, std::chrono::seconds(1),
                                     std::chrono::minutes(1));
}

std::string hostName() {
  char name[256] = {};
  gethostname(name, sizeof(name) - 1);
  return name;
}

} // namespace

Monitor::Monitor(const Settings &settings, const StagerProtocol &protocol,
                 StagerGroupLink &group, Mailbox &loop)
    : treeRank(settings.treeRank), protocol(protocol), group(group),
      began(Clock::now() - settings.age),
      board(settings.run, treeRank.isLead() ? treeRank.count : 0,
            settings.memoryBytes, began),
      file(metricsPath(settings.output, settings.run)) {
  if (treeRank.isLead())
    writing.emplace("ds-metrics", loop);
}

void Monitor::note(const StepRecord &record) {
  meter.add(record);
  hasMeasured = true;
}

void Monitor::note(const note::Published &step) {
  board.note(step, Clock::now());
  hasNews = true;
}

void Monitor::note(StagerMetrics figures) {
  // Thousands of stagers may tell, and most often of no sampled output.
  std::vector<LiveStream> streams;
  if (!figures.sampled.empty())
    streams = protocol.liveStreams();
  write(board.note(std::move(figures), streams));
  hasNews = true;
}

void Monitor::tellLead(bool withBacklog) {
  bool hasChanged = std::exchange(hasMeasured, false);
  if (withBacklog) {
    Backlog old = std::exchange(backlog, protocol.backlog());
    hasChanged |= encode(old) != encode(backlog);
  }
  if (!hasChanged)
    return;
  StagerMetrics figures = meter.take();
  figures.stager = treeRank.own;
  figures.host = hostName();
  // Counting it takes a pass over every block, and at rest nothing is pulled.
  if (withBacklog)
    figures.backlog = backlog;
  if (treeRank.isLead())
    note(std::move(figures));
  else
    group.tell(0, std::move(figures));
}

void Monitor::keepTime(Instant now, bool isAtRest) {
  if (isAtRest) {
    tellLead(/*withBacklog=*/false);
  } else if (now >= nextTelling) {
    nextTelling = now + tellingInterval(treeRank);
    tellLead(/*withBacklog=*/true);
  }
  if (treeRank.isLead() && now >= nextLine) {
    nextLine = now + lineInterval(now - began);
    writeStatus(now);
  }
}

void Monitor::writeStatus(Instant now) {
  std::vector<LiveStream> streams = protocol.liveStreams();
  uint64_t plans = 0;
  for (const LiveStream &stream : streams)
    plans += stream.edition + (stream.ranks > 0);
  hasNews |= std::exchange(writtenPlans, plans) != plans;
  if (std::exchange(hasNews, false))
    write(
        board.status(streams, StatusBoard::Use::Line, now, unixMilliseconds()) +
        '\n');
}

std::string Monitor::answer() {
  tellLead(/*withBacklog=*/true);
  return board.status(protocol.liveStreams(), StatusBoard::Use::Answer,
                      Clock::now(), unixMilliseconds());
}

void Monitor::writeLastLine() {
  if (!treeRank.isLead())
    return;
  tellLead(/*withBacklog=*/true);
  write(board.status(protocol.liveStreams(), StatusBoard::Use::LastLine,
                     Clock::now(), unixMilliseconds()) +
        '\n');
}

void Monitor::write(std::string lines) {
  if (lines.empty() || unwrittenBytes > maxUnwrittenBytes)
    return;
  unwrittenBytes += lines.size();
  writing->post([this, lines = std::move(lines)] {
    if (Status written = file.append(lines);
        !written && !std::exchange(hasComplained, true))
      warn("some metrics are left out: " + written.error().message);
    unwrittenBytes -= lines.size();
  });
}

} // namespace ds
