#include "tools/ds/SteeringCommands.h"

#include "runtime/net/Steering.h"
#include "tools/ds/PipelineCommands.h"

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

} // namespace

Status SettingOptions::addTo(Reconfiguration &reconfiguration) const {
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

int PushCommand::run() const {
  Expected<ServiceConfig> parsed = service.parse();
  auto operators =
      parsed ? loadOperators(parsed->operators, {}) : parsed.error();
  if (!operators)
    return fail(operators.error());
  Reconfiguration target{service.name};
  if (std::optional<int> status = steerStage(output, target))
    return *status;
  message::Push push{
      {target.service, std::move(*operators), parsed->bindings, parsed->keep,
       "", parsed->slice},
      service.input,
      {target.service,
       paused ? Reconfiguration::Action::Pause : Reconfiguration::Action::Set,
       parsed->params}};
  push.keepsAll = keepsAll;
  Status added = settings.addTo(push.settings);
  return added ? send(output, push) : fail(added.error());
}

int SetCommand::run() {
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
  bool changesService = !reconfiguration.params.empty() || settings.areGiven();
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

int ActionCommand::run() const { return amend(output, reconfiguration); }

int SignalCommand::run() const { return send(output, message::Signal{event}); }

} // namespace ds
