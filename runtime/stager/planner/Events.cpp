#include "runtime/stager/planner/Events.h"

#include "runtime/support/ChildProcess.h"
#include "runtime/support/Lists.h"
#include "runtime/support/Text.h"
#include "runtime/support/Warnings.h"

#include <algorithm>
#include <csignal>
#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace ds {
namespace {

constexpr uint32_t maxWaitingCommands = 1024;
/// Each is counted in every plan.
constexpr size_t maxEvents = 256;
const std::string signalledBy = "signalled by ", everyRank = "every rank";

Status runToItsEnd(const EventConfig &event, SpawnOptions options) {
  FileDescriptor nothing(open("/dev/null", O_RDONLY | O_CLOEXEC));
  options.input = nothing.get();
  ChildProcess child;
  if (Status started = child.start(event.command, options); !started)
    return started;
  FileDescriptor exited(int(syscall(SYS_pidfd_open, child.id(), 0)));
  Instant deadline = Clock::now() + event.commandTimeout;
  pollfd interest{exited.get(), POLLIN, 0};
  while (exited && interest.revents == 0 && Clock::now() < deadline)
    pollUntil({&interest, 1}, deadline);
  bool isLate = exited && interest.revents == 0;
  if (isLate)
    child.signalGroup(SIGKILL);
  int status = child.wait();
  if (status == 0)
    return {};
  return Error{quote(event.command[0]) +
               (isLate ? " was killed at its 'timeout'"
                       : " exited with status " + std::to_string(status))};
}

/// Gathers the verdicts on several requests, and gives one after the last.
struct JointVerdict {
  explicit JointVerdict(Done done) : done(std::move(done)) {}

  void add(message::Verdict part) {
    if (sum.failure.empty())
      sum.failure = std::move(part.failure);
    appendAll(sum.effects, std::move(part.effects));
    if (--awaited == 0)
      done(std::move(sum));
  }

  Done done;
  message::Verdict sum;
  size_t awaited = 1;
};

} // namespace

const EventConfig *Events::find(const std::string &event) const {
  auto found = std::ranges::find(config.events, event, &EventConfig::name);
  return found == config.events.end() ? nullptr : &*found;
}

void Events::useUpARound(Ahead &ahead) {
  for (auto &[rank, signals] : ahead)
    --signals;
  std::erase_if(ahead, [](const auto &each) { return each.second == 0; });
}

void Events::fromRank(const message::Signal &signal) {
  const EventConfig *event = find(signal.event);
  if (!event || !event->needsAllRanks)
    return raise({signal, "rank " + std::to_string(signal.rank)}, {});
  (void)storage.record(note::Arrived{signal.event, signal.rank});
  Ahead &ahead = arrivals[signal.event];
  ++ahead[signal.rank];
  if (std::ssize(ahead) < signal.ranks)
    return;
  useUpARound(ahead);
  raise({{.event = signal.event, .step = signal.step}, everyRank}, {});
}

void Events::fromService(const std::string &event, const OutputId &id,
                         int64_t step) {
  printDiagnostic("ds: service " + quote(id.service.name) + " signals " +
                  quote(event) + " at step " + std::to_string(step));
  raise({{.event = event, .step = step},
         "the service " + quote(id.service.name),
         id},
        {});
}

void Events::fromCommand(const message::Signal &signal, const Done &done) {
  const std::string &event = signal.event;
  if (Status named = checkName("event", event); !named)
    return done({named.error().render("ds")});
  // The application may be waiting for an event that has no table.
  auto names = transformed(config.events, &EventConfig::name);
  std::string hint = find(event) ? "" : didYouMean(event, names);
  raise({{.event = event, .step = signal.step},
         signal.step < 0 ? "`ds signal`" : "a stage"},
        [=](message::Verdict verdict) {
          if (!hint.empty())
            verdict.warnings = "ds: warning: no table says what " +
                               quote(event) + " does" + hint;
          if (verdict.effects.empty() && verdict.failure.empty())
            verdict.effects = {quote(event) +
                               " has happened, before any stream is open"};
          done(std::move(verdict));
        });
}

void Events::catchUp() {
  for (const std::string &stream : protocol.knownStreams())
    if (streamsTold.insert(stream).second)
      for (const auto &[name, count] : counts)
        protocol.request(stream,
                         {.event = EventCount{name, count}, .isPatient = true});
}

void Events::resume(const RunHistory &history) {
  arrivals = history.arrivals;
  for (const note::Happened &happened : history.happenings) {
    if (!happened.event.empty())
      ++counts[happened.event];
    if (happened.text == signalledBy + everyRank)
      useUpARound(arrivals[happened.event]);
  }
  std::map<std::string, Plan> plans = protocol.newestPlans();
  for (const std::string &stream : protocol.knownStreams()) {
    streamsTold.insert(stream);
    const std::vector<EventCount> &told = plans[stream].events;
    for (const auto &[name, count] : counts) {
      if (auto known = std::ranges::find(told, name, &EventCount::name);
          known != told.end() && known->count >= count)
        continue;
      if (const EventConfig *event = find(name))
        for (const Reconfiguration &reconfiguration : event->reconfigurations)
          if (plans[stream].find(reconfiguration.service))
            protocol.request(stream, {.reconfiguration = reconfiguration,
                                      .cause = "the event " + quote(name),
                                      .isPatient = true});
      protocol.request(stream,
                       {.event = EventCount{name, count}, .isPatient = true});
    }
  }
  for (const note::Specialized &result : history.unraised)
    for (const std::string &event : result.signals)
      if (ServiceRef service = protocol.findService(result.service.name))
        fromService(event, {service->input, result.ordinal, result.service},
                    result.step);
}

void Events::raise(const Occurrence &occurrence, const Done &done) {
  const std::string &name = occurrence.signal.event;
  if (!counts.contains(name) && counts.size() >= maxEvents && !find(name)) {
    Error why{"a job may have at most " + std::to_string(maxEvents) +
              " events"};
    if (done)
      done({why.render("ds")});
    else if (std::exchange(complaints[""], why.message).empty())
      report(why);
    return;
  }
  catchUp();
  ++counts[name];
  (void)storage.record(note::Happened{name, signalledBy + occurrence.sender,
                                      occurrence.signal.step,
                                      unixMilliseconds()});
  auto verdict = std::make_shared<JointVerdict>(
      done ? done : [this, name](const message::Verdict &sum) {
        if (!sum.failure.empty() &&
            std::exchange(complaints[name], sum.failure) != sum.failure)
          printDiagnostic(sum.failure + " (for the event " + quote(name) + ")");
      });
  auto ask = [&](const std::string &stream, Request request) {
    request.cause = "the event " + quote(name);
    request.causeStep = occurrence.signal.step;
    request.isPatient = !done;
    if (occurrence.output && occurrence.output->stream == stream)
      request.asOf = occurrence.output->ordinal + 1;
    request.done = [verdict](message::Verdict part) {
      verdict->add(std::move(part));
    };
    ++verdict->awaited;
    protocol.request(stream, std::move(request));
  };
  if (const EventConfig *event = find(name)) {
    for (const Reconfiguration &reconfiguration : event->reconfigurations)
      if (ServiceRef service = protocol.findService(reconfiguration.service))
        ask(service->input, {reconfiguration});
    if (!event->command.empty())
      startCommand(*event, occurrence.signal);
  }
  for (const std::string &stream : protocol.knownStreams())
    ask(stream, {.event = EventCount{name, counts[name]}});
  verdict->add({});
}

void Events::startCommand(const EventConfig &event,
                          const message::Signal &signal) {
  auto complain = [name = event.name](const std::string &why) {
    warn("the command of the event " + quote(name) + " failed: " + why);
  };
  if (waitingCommands == maxWaitingCommands)
    return complain(std::to_string(maxWaitingCommands) + " others are waiting");
  auto orNothing = [](int64_t number) {
    return number < 0 ? "" : std::to_string(number);
  };
  SpawnOptions options{.ownProcessGroup = true,
                       .folder = config.folder,
                       .variables = {"DS_EVENT=" + event.name,
                                     "DS_OUTPUT=" + config.output.native(),
                                     "DS_RANK=" + orNothing(signal.rank),
                                     "DS_STEP=" + orNothing(signal.step)}};
  ++waitingCommands;
  commands.post([this, &event, options, complain] {
    if (Status ran = runToItsEnd(event, options); !ran)
      complain(ran.error().message);
    --waitingCommands;
  });
}

} // namespace ds
