#include "runtime/stager/planner/PushCheck.h"

#include "runtime/exec/ServiceRunner.h"
#include "runtime/model/Paths.h"
#include "runtime/plan/Services.h"
#include "runtime/reduce/Bins.h"
#include "runtime/support/Text.h"

#include <algorithm>

namespace ds {
namespace {

void inheritSettings(Service &draft, const Service &old,
                     CompileWorker &compiler) {
  draft.lag = old.lag;
  draft.hasLagZero = old.hasLagZero;
  draft.storesSeries = old.storesSeries;
  draft.storesInMemory = old.storesInMemory;
  draft.readers = old.readers;
  draft.sync = old.sync;
  draft.compression = old.compression;
  draft.codecs = old.codecs;
  draft.keepLast = old.keepLast;
  draft.alsoVtkHdf = old.alsoVtkHdf;
  if (draft.program.slice.ranges.empty()) {
    draft.program.slice = old.program.slice;
    draft.program.sliceOrigin = old.program.sliceOrigin;
  }
  if (draft.program.group.empty()) {
    draft.program.group = old.program.group;
    draft.program.groupOrigin = old.program.groupOrigin;
  }
  if (draft.program.operators.empty())
    draft.program.operators = old.program.operators;
  Reduction &reduction = draft.program.reduction;
  if (reduction.isEmpty())
    reduction.track = old.program.reduction.track;
  if (!reduction.reducesEachOutput() && !reduction.track) {
    reduction.how = old.program.reduction.how;
    reduction.origin = old.program.reduction.origin;
  }
  if (!reduction.window && !reduction.track)
    reduction.window = old.program.reduction.window;
  if (!draft.program.keep) {
    draft.program.keep = old.program.keep;
    draft.program.keepOrigin = old.program.keepOrigin;
  }
  for (const Binding &binding : old.program.bindings) {
    if (std::ranges::count(draft.program.bindings, binding.input,
                           &Binding::input))
      continue;
    draft.program.bindings.push_back(binding);
    if (!compiler.check(draft.program))
      draft.program.bindings.pop_back();
  }
}

/// A rank with no records may put fewer fields than the others, so the layouts
/// with the most fields are the ones to satisfy.
Status checkBinds(const Service &service, const std::vector<Layout> &layouts,
                  CompileWorker &compiler) {
  auto taken = [&](const Layout &layout) {
    return std::ranges::count_if(layout, [&](const StridedField &each) {
      return isWithin(each.field.name, service.program.group);
    });
  };
  ptrdiff_t mostFields = 0;
  for (const Layout &layout : layouts)
    mostFields = std::max(mostFields, taken(layout));
  for (const Layout &layout : layouts) {
    if (taken(layout) < mostFields)
      continue;
    FusedKernel kernel = compiler.fuse({std::make_shared<Service>(service)},
                                       layout, hostTarget());
    if (!kernel.failures.empty())
      return kernel.failures.begin()->second;
  }
  return {};
}

} // namespace

Expected<std::string> chooseInput(const message::Push &push,
                                  const ServiceRef &replaced,
                                  const std::vector<std::string> &streams) {
  if (!push.input.empty()) {
    if (Status named = checkName("stream", push.input); !named)
      return named.error();
    if (replaced && replaced->input != push.input)
      return Error{"the service " + quote(replaced->key.name) + " reads " +
                   quote(replaced->input) + ", and cannot change its input"};
    // A stream may yet be opened, but a near miss is a typo.
    std::string hint = didYouMean(push.input, streams);
    if (std::ranges::count(streams, push.input) == 0 && !hint.empty())
      return Error{"the job has no stream " + quote(push.input) + hint};
    return push.input;
  }
  if (replaced)
    return replaced->input;
  if (streams.size() == 1)
    return streams.front();
  return Error{"say with --input which stream the new service reads" +
               (streams.empty() ? "" : ": " + join(streams, " or "))};
}

Expected<Service> checkPush(const message::Push &push,
                            const PushContext &context, CompileWorker &compiler,
                            std::string &warnings) {
  if (Status named = checkName("service", push.program.name); !named)
    return named.error();
  Service draft{.key = {push.program.name},
                .input = context.input,
                .program = push.program,
                .sync = context.sync,
                .overhead = context.overhead};
  if (context.replaced)
    inheritSettings(draft, *context.replaced, compiler);
  if (push.lag)
    draft.setLag(std::min(*push.lag, maxLag));
  if (push.keepsAll)
    draft.program.keep.reset();
  Expected<Service> service =
      checkService(std::move(draft), compiler, warnings);
  if (!service)
    return service;

  if (context.replaced)
    for (const ParamAssignment &assignment : context.replaced->assignments)
      if (assign(service->params, assignment))
        service->assignments.push_back(assignment);
  for (const ParamAssignment &assignment : push.settings.params) {
    if (Status assigned = assign(service->params, assignment); !assigned)
      return assigned.error();
    service->assignments.push_back(assignment);
  }
  if (Status bounded = checkBounds(service->program.reduction, service->params);
      !bounded)
    return bounded.error();
  if (Status binds = checkBinds(*service, context.layouts, compiler); !binds) {
    Error why = binds.error();
    if (!push.program.keep &&
        why.message.find("cannot keep") != std::string::npos)
      why.message += "\nds: note: that is what the last version kept; give "
                     "--keep or --keep-all";
    return why;
  }
  if (Status ready = ServiceRunner(compiler).prepare(*service); !ready)
    return ready.error();
  return service;
}

} // namespace ds
