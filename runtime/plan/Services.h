// Turns what a user configured into checked services, and begins a run.
#pragma once

#include "runtime/config/Config.h"
#include "runtime/exec/CompileWorker.h"
#include "runtime/journal/Notes.h"
#include "runtime/journal/OutputFolder.h"

namespace ds {

/// Checks `draft.program` and gives its params `draft.assignments`. The
/// compiler's warnings are added to `warnings`.
Expected<Service> checkService(Service draft, CompileWorker &compiler,
                               std::string &warnings);

/// Reads and checks a configuration's services, and prints their warnings. The
/// error holds every service's mistakes.
Expected<note::RunBegan> checkServices(const Config &config,
                                       CompileWorker &compiler);

/// Makes the services durable in a new run's journal, and returns its name.
/// Unless `services` names a job, the run begins one.
Expected<std::string> beginRun(const OutputFolder &output,
                               note::RunBegan services, bool restarts,
                               std::string run = uniqueName());

} // namespace ds
