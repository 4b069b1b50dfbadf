// The commands that change a running job.

#include "runtime/net/Steering.h"
#include "tools/ds/Commands.h"

#include <iostream>
#include <sstream>

namespace ds {
namespace {

int send(const std::string &output, const message::Message &request) {
  Expected<message::Verdict> verdict = steer(output, request);
  if (!verdict)
    return fail(verdict.error());
  printDiagnostic(verdict->warnings);
  for (const std::string &effect : verdict->effects)
    std::cout << effect << '\n';
  return verdict->failure.empty() ? 0
                                  : fail({verdict->failure, /*located=*/true});
}

int amend(const std::string &output, Reconfiguration reconfiguration) {
  std::optional<int> status = steerStage(output, reconfiguration);
  return status ? *status : send(output, reconfiguration);
}

template <class T, class Parse>
Status parseInto(std::optional<T> &value,
                 const std::optional<std::string> &text, Parse parse) {
  if (!text)
    return {};
  Expected<T> parsed = parse(*text);
  if (!parsed)
    return parsed.error();
  value = std::move(*parsed);
  return {};
}

/// What follows `key=`, less TOML's quotes and brackets, if that is words. A
/// param's value never is, so `place=tap` can mean only the setting.
std::optional<std::string> wordsAfter(const std::string &key,
                                      const std::string &text) {
  if (!text.starts_with(key + "="))
    return std::nullopt;
  std::string value = text.substr(key.size() + 1);
  std::erase_if(value, [](char c) {
    return std::string_view("\"'[]").find(c) != std::string_view::npos;
  });
  return parseParamAssignment(text) ? std::nullopt : std::optional(value);
}

Expected<message::Reschedule>
parseSchedule(const std::vector<std::string> &spellings) {
  Expected<std::vector<PolicyConfig>> policies = parsePolicies(spellings);
  auto files = policies ? loadScheduleFiles(*policies, {}) : policies.error();
  if (!files)
    return files.error();
  return message::Reschedule{spellings, std::move(*files)};
}

/// The options that say where and on what a service runs.
struct SettingOptions {
  std::optional<std::string> place, overhead, ranks, steps;
  std::optional<uint32_t> every, history;

  bool areGiven() const {
    return place || overhead || ranks || steps || every || history;
  }

  void addOptions(CLI::App &app) {
    addOption(app, "--place PLACE", place,
              "auto, tap, stager or split:OPERATOR");
    addOption(app, "--overhead SHARE", overhead,
              "What automatic placement may cost the application, such as 1%");
    addOption(app, "--ranks RANGES", ranks,
              "Only these ranks, such as 0-3,8; or all");
    addOption(app, "--steps RANGES", steps,
              "Only these steps, such as 100-; or all");
    addOption(app, "--every N", every, "Only every N-th output of the stream")
        ->check(CLI::Range(1, INT32_MAX).description(""));
    addOption(app, "--history N", history,
              "While it is paused, hold the last N outputs for it")
        ->check(CLI::Range(0U, maxHistory).description(""));
  }

  Status addTo(Reconfiguration &reconfiguration) const {
    reconfiguration.every = every;
    reconfiguration.history = history;
    for (const Status &parsed :
         {parseInto(reconfiguration.place, place, Place::parse),
          parseInto(reconfiguration.overhead, overhead, parseOverhead),
          parseInto(reconfiguration.ranks, ranks, NumberRanges::parse),
          parseInto(reconfiguration.steps, steps, NumberRanges::parse)})
      if (!parsed)
        return parsed;
    return {};
  }
};

struct PushCommand {
  ServiceOptions service;
  SettingOptions settings;
  std::string output, group;
  bool paused = false, keepsAll = false;

  void addOptions(CLI::App &app) {
    addRunningJob(app, output);
    app.add_option("SERVICE", service.name, "The service to add or replace")
        ->required();
    app.add_option("OPERATOR", service.operators,
                   "Its chain: std:NAME or FILE.ds");
    addOption(app, "--input NAME", service.input,
              "The stream to read, if the job has several");
    addOption(app, "--group NAME", group, "Take only this group's fields");
    service.addOptions(app);
    settings.addOptions(app);
    app.add_flag("--keep-all", keepsAll, "Store every field again")
        ->excludes("--keep");
    app.add_flag("--paused", paused, "Leave it for `ds resume` to start");
  }

  int run() const {
    if (service.isEmpty())
      return misuse({"`ds push` needs an OPERATOR or a reduction"});
    Expected<ServiceConfig> parsed = service.parse();
    auto operators =
        parsed ? loadOperators(parsed->operators, {}) : parsed.error();
    if (!operators)
      return fail(operators.error());
    Expected<std::string> taken = group.empty() ? group : parseGroup(group);
    if (!taken)
      return fail(taken.error());
    Reconfiguration target{service.name};
    if (std::optional<int> status = steerStage(output, target))
      return *status;
    message::Push push{
        {target.service, std::move(*operators), parsed->bindings, parsed->keep,
         "", parsed->slice, "", *taken, "", parsed->reduction},
        service.input,
        {target.service,
         paused ? Reconfiguration::Action::Pause : Reconfiguration::Action::Set,
         parsed->params}};
    push.keepsAll = keepsAll;
    push.lag = service.lag;
    Status added = settings.addTo(push.settings);
    return added ? send(output, push) : fail(added.error());
  }
};

struct SetCommand {
  std::string output, service;
  std::vector<std::string> params, schedule;
  SettingOptions settings;

  void addOptions(CLI::App &app) {
    addRunningJob(app, output);
    app.add_option("SERVICE", service, "The service to change");
    addOption(app, "PARAM NAME=VALUE", params,
              "Give a param a TOML value, such as lo=[0,0,0]")
        ->allow_extra_args();
    settings.addOptions(app);
    addOption(app, "--schedule POLICY,...", schedule,
              "The stagers' schedulers, such as phase,concurrency=1")
        ->allow_extra_args(false)
        ->delimiter(',');
  }

  int run() {
    if (service.starts_with("schedule="))
      params.push_back(std::exchange(service, ""));
    Reconfiguration reconfiguration{service};
    for (const std::string &text : params) {
      if (std::optional<std::string> place = wordsAfter("place", text)) {
        settings.place = place;
      } else if (std::optional<std::string> share =
                     wordsAfter("overhead", text)) {
        settings.overhead = share;
      } else if (std::optional<std::string> stack =
                     wordsAfter("schedule", text)) {
        std::istringstream list(*stack);
        for (std::string policy; std::getline(list >> std::ws, policy, ',');)
          schedule.push_back(policy);
      } else if (auto assignment = parseParamAssignment(text)) {
        reconfiguration.params.push_back(std::move(*assignment));
      } else {
        return fail(assignment.error());
      }
    }
    bool changesService =
        !reconfiguration.params.empty() || settings.areGiven();
    if (changesService == !schedule.empty())
      return misuse(
          {changesService
               ? "the schedule belongs to the whole staging area; set it "
                 "with a command of its own"
               : "`ds set` needs something to set, as in `ds set out hot "
                 "cut=3`"});
    if (!changesService) {
      Expected<message::Reschedule> wanted = parseSchedule(schedule);
      return wanted ? send(output, *wanted) : fail(wanted.error());
    }
    if (service.empty())
      return misuse({"`ds set` needs the service to change"});
    Status added = settings.addTo(reconfiguration);
    return added ? amend(output, reconfiguration) : fail(added.error());
  }
};

/// `ds pause`, `resume`, `remove` and `rollback`.
struct ActionCommand {
  Reconfiguration reconfiguration;
  std::string output;

  void addOptions(CLI::App &app) {
    addRunningJob(app, output);
    app.add_option("SERVICE", reconfiguration.service, "The service")
        ->required();
    if (reconfiguration.action == Reconfiguration::Action::Resume)
      addOption(app, "--outputs N", reconfiguration.outputs,
                "Pause it again after N of the stream's outputs");
  }

  int run() const { return amend(output, reconfiguration); }
};

struct SignalCommand {
  std::string output, event;

  void addOptions(CLI::App &app) {
    addRunningJob(app, output);
    app.add_option("EVENT", event, "The event's name")->required();
  }

  int run() const { return send(output, message::Signal{event}); }
};

} // namespace

void addSteeringCommands(Commands &commands) {
  using enum Reconfiguration::Action;
  commands.add(PushCommand(), "push",
               "Add or replace a service in a running job",
               {"ds push out hot std:threshold --bind value=T -D lo=1500"});
  commands.add(SetCommand(), "set",
               "Change a running service's params or place, or the schedule",
               {"ds set out hot lo=1800 --every 10",
                "ds set out --schedule phase,concurrency=1"});
  commands.add(ActionCommand{{.action = Pause}}, "pause",
               "Stop a service for now", {"ds pause out hot"});
  commands.add(ActionCommand{{.action = Resume}}, "resume",
               "Start a paused service, with any history held for it",
               {"ds resume out detail --outputs 100"});
  commands.add(ActionCommand{{.action = Remove}}, "remove",
               "Take a service out of a running job", {"ds remove out hot"});
  commands.add(ActionCommand{{.action = RollBack}}, "rollback",
               "Undo the last command that changed a service",
               {"ds rollback out hot"});
  commands.add(SignalCommand(), "signal", "Signal an event to a running job",
               {"ds signal out crack"});
}

} // namespace ds
