// Makes the scheduler that a configuration asks for, compiling its files.
#pragma once

#include "runtime/exec/CompileWorker.h"
#include "runtime/sched/PullScheduler.h"

namespace ds {

Expected<PullScheduler> makeScheduler(const Config &config,
                                      CompileWorker &compiler);
/// `files` are the sources of the policies that name one.
Expected<PullScheduler> makeScheduler(const StagingConfig &config,
                                      const std::vector<OperatorSource> &files,
                                      CompileWorker &compiler);

} // namespace ds
