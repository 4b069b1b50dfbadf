// Makes the scheduler that a configuration asks for, compiling its files.
#pragma once

#include "runtime/pipeline/CompileWorker.h"
#include "runtime/sched/PullScheduler.h"

namespace ds {

Expected<PullScheduler> makeScheduler(const Config &config,
                                      CompileWorker &compiler);

} // namespace ds
