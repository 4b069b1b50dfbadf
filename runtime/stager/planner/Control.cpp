#include "runtime/stager/planner/Control.h"

#include "runtime/stager/planner/PushCheck.h"
#include "runtime/stager/planner/Schedule.h"
#include "runtime/support/Text.h"
#include "runtime/support/Warnings.h"

#include <algorithm>

namespace ds {
namespace {

/// In the order of Reconfiguration::Action.
constexpr const char *commandNames[] = {"ds set", "ds pause", "ds resume",
                                        "ds remove", "ds rollback"};

/// A histogram's edges, for one, come from the params.
Status tryParams(Service service, const Reconfiguration &reconfiguration,
                 ServiceRunner &runner) {
  for (const ParamAssignment &assignment : reconfiguration.params)
    if (Status assigned = assign(service.params, assignment); !assigned)
      return assigned;
  return runner.prepare(service);
}

/// No rank could open a stream of that name.
Status checkIsNoService(const std::string &input, const ServiceRef &namesake,
                        const Config &config) {
  if (!namesake && checkStreamName(config, input))
    return {};
  return Error{quote(input) +
               " is a service, and a pushed service must read a stream" +
               (namesake ? ", such as " + quote(namesake->input) : "")};
}

} // namespace

bool Control::noteLayout(const std::string &stream, const Layout &layout) {
  bool isNew =
      !layout.empty() && std::ranges::count(layouts[stream], layout) == 0;
  if (isNew)
    layouts[stream].push_back(layout);
  return isNew;
}

Status Control::checkPlace(const Reconfiguration &reconfiguration,
                           const std::string &stream,
                           const std::string &group) {
  if (reconfiguration.place &&
      reconfiguration.place->kind == Placement::Split &&
      !std::ranges::all_of(layouts[stream], [&](const Layout &layout) {
        return hasOneRecordSet(layout, group);
      }))
    return Error{"cannot split " + quote(reconfiguration.service) + ": " +
                 quote(stream) + " has grids or arrays, or several groups"};
  return {};
}

void Control::push(const message::Push &push, const Done &done) {
  const std::string &name = push.program.name;
  PushContext context{.replaced = protocol.findService(name),
                      .sync = config.sync,
                      .overhead = config.tap.overhead};
  std::vector<std::string> streams = protocol.knownStreams();
  Expected<std::string> input = chooseInput(push, context.replaced, streams);
  const std::string &group = push.program.group.empty() && context.replaced
                                 ? context.replaced->program.group
                                 : push.program.group;
  Status fits =
      input ? checkPlace(push.settings, *input, group) : input.error();
  if (fits && std::ranges::count(streams, *input) == 0)
    fits = checkIsNoService(*input, protocol.findService(*input), config);
  if (fits && name != *input && std::ranges::count(streams, name))
    fits = Error{quote(name) + " is the name of another stream"};
  if (fits && layouts[*input].empty() && protocol.isRegrouping(*input))
    fits = Error{"the ranks have yet to find the restarted staging area, so "
                 "the operators cannot be checked; try again"};
  if (!fits)
    return done({fits.error().render("ds")});
  context.input = *input;
  context.layouts = layouts[*input];
  std::string warnings;
  if (context.layouts.empty())
    warnings = "ds: warning: no rank has written " + quote(*input) +
               " yet, so the operators' inputs were not checked\n";
  compiling.run(
      [this, push, context, warnings]() mutable {
        Expected<Service> service =
            checkPush(push, context, compiler, warnings);
        return std::pair(std::move(service), std::move(warnings));
      },
      [this, settings = push.settings, done](auto checked) mutable {
        auto &[service, said] = checked;
        if (!service)
          return done({service.error().render("ds")});
        settings.service = service->key.name;
        // Another push may have taken the name meanwhile.
        ServiceRef rival = protocol.findService(settings.service);
        if (rival && rival->input != service->input)
          return done({Error{quote(settings.service) + " already reads " +
                             quote(rival->input)}
                           .render("ds")});
        protocol.request(service->input,
                         {.reconfiguration = settings,
                          .pushed = *service,
                          .cause = "ds push",
                          .canBeUndone = true,
                          .done = [done, said](message::Verdict verdict) {
                            verdict.warnings = said;
                            done(std::move(verdict));
                          }});
      });
}

void Control::amend(const Reconfiguration &reconfiguration, const Done &done) {
  ServiceRef service = protocol.findService(reconfiguration.service);
  std::map<std::string, Plan> plans = protocol.newestPlans();
  if (!service) {
    std::vector<std::string> names;
    for (const auto &[stream, plan] : plans)
      for (const PlannedService &planned : plan.services)
        names.push_back(planned.key.name);
    std::string hint = didYouMean(reconfiguration.service, names);
    if (hint.empty() && !names.empty())
      hint = "; the services are " + join(names);
    return done({Error{"the job has no service " +
                       quote(reconfiguration.service) + hint}
                     .render("ds")});
  }
  if (Status fits =
          checkPlace(reconfiguration, service->input, service->program.group);
      !fits)
    return done({fits.error().render("ds")});
  auto proceed = [=, this](const Status &tried) {
    if (!tried)
      return done({tried.error().render("ds")});
    protocol.request(service->input,
                     {.reconfiguration = reconfiguration,
                      .cause = commandNames[size_t(reconfiguration.action)],
                      .canBeUndone = true,
                      .done = done});
  };
  const PlannedService *planned =
      plans[service->input].find(reconfiguration.service);
  if (reconfiguration.params.empty() || !planned)
    return proceed({});
  Service running = *service;
  running.params = planned->params;
  compiling.run(
      [=, this] { return tryParams(running, reconfiguration, runner); },
      proceed);
}

void Control::makeScheduler(const message::Reschedule &wanted,
                            std::function<void(Expected<Scheduler>)> then) {
  compiling.run(
      [this, wanted]() -> Expected<Scheduler> {
        auto policies = parsePolicies(wanted.policies);
        if (!policies)
          return policies.error();
        StagingConfig staging = config.staging;
        staging.schedule = std::move(*policies);
        auto stack = ds::makeScheduler(staging, wanted.files, compiler);
        if (!stack)
          return stack.error();
        return Scheduler{std::make_shared<PullScheduler>(std::move(*stack)),
                         staging.usesPhases()};
      },
      std::move(then));
}

void Control::checkPriorities() const {
  std::vector<std::string> streams = protocol.knownStreams();
  for (const auto &[stream, priority] : config.staging.priorities)
    if (std::ranges::count(streams, stream) == 0)
      warn("'priority' names the stream " + quote(stream) +
           ", which no rank wrote" + didYouMean(stream, streams));
}

void Control::observe(const StepRecord &record) {
  CostEstimator::Advice advice = estimators[record.stream].observe(
      record, protocol.newestPlan(record.stream));
  if (advice.rankToSample)
    protocol.sample(record.stream, *advice.rankToSample);
  if (!advice.decision)
    return;
  Request request{.cause = "placement: " + advice.decision->reason,
                  .causeStep = INT64_MAX};
  for (const auto &[service, place] : advice.decision->moves)
    request.moves.push_back({service, place});
  request.done =
      [reason = advice.decision->reason](const message::Verdict &verdict) {
        for (const std::string &effect : verdict.effects)
          printDiagnostic("ds: " + effect + ": " + reason);
      };
  protocol.request(record.stream, std::move(request));
}

} // namespace ds
