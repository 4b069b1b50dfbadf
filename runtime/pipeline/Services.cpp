#include "runtime/pipeline/Services.h"

#include "runtime/format/Log.h"
#include "runtime/format/Report.h"
#include "runtime/format/Text.h"

#include <algorithm>

namespace ds {
namespace {

Expected<Service> loadService(const ServiceConfig &config, const Path &folder,
                              CompileWorker &compiler) {
  Expected<std::vector<OperatorSource>> operators =
      loadOperators(config.operators, folder);
  if (!operators)
    return operators.error();
  std::string warnings;
  Expected<Service> service =
      checkService({.key = {config.name, 1},
                    .input = config.input,
                    .program = {config.name, std::move(*operators),
                                config.bindings, config.keep, config.keepOrigin,
                                config.slice, config.sliceOrigin},
                    .assignments = config.params,
                    .place = config.place,
                    .lag = config.lag,
                    .sync = config.sync,
                    .compression = config.compression,
                    .keepLast = config.keepLast,
                    .alsoVtkHdf = config.alsoVtkHdf},
                   compiler, warnings);
  printDiagnostic(warnings);
  return service;
}

} // namespace

Expected<Service> checkService(Service draft, CompileWorker &compiler,
                               std::string &warnings) {
  if (!draft.storesWhole() || !draft.program.bindings.empty()) {
    Expected<CheckedProgram> checked = compiler.check(draft.program);
    if (!checked)
      return checked.error();
    warnings += checked->warnings;
    draft.program = std::move(checked->program);
    draft.params = std::move(checked->params);
    draft.specializes = checked->specializes;
    draft.reach = checked->reach;
  }
  for (const ParamAssignment &assignment : draft.assignments)
    if (Status assigned = assign(draft.params, assignment); !assigned)
      return assigned.error();
  return draft;
}

Expected<note::RunBegan> checkServices(const Config &config,
                                       CompileWorker &compiler) {
  note::RunBegan result{.sync = config.sync};
  std::vector<std::string> failures;
  for (const ServiceConfig &each : config.services) {
    Expected<Service> service = loadService(each, config.folder, compiler);
    if (service) {
      result.services.push_back(std::move(*service));
      continue;
    }
    std::string text = service.error().render("ds");
    if (text.ends_with('\n'))
      text.pop_back();
    if (std::ranges::count(failures, text) == 0)
      failures.push_back(text);
  }
  if (!failures.empty())
    return Error{join(failures, "\n"), /*located=*/true};
  return result;
}

Expected<std::string> beginRun(const OutputFolder &output,
                               const note::RunBegan &services) {
  std::string run = uniqueName();
  LogWriter journal(output.journal(run));
  // Twice, since nothing of the run can be recovered without it.
  for (bool sync : {false, true})
    if (Status written = journal.append(services, sync); !written)
      return written.error();
  return run;
}

} // namespace ds
