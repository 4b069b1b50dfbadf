// Operators that need all of a step. Every member of the task's communicator
// calls them. What they store depends on the input's records alone: not on
// their order or ranks, nor on the communicator's size or memory.
#pragma once

#include "runtime/config/Actions.h"
#include "runtime/pipeline/collective/Task.h"

namespace ds {

TaskResult runCollective(const Task &task, const InputFile &input,
                         const action::Sort &sort);
TaskResult runCollective(const Task &task, const InputFile &input,
                         const action::Partition &partition);
/// This one keeps the records in the order that they had.
TaskResult runCollective(const Task &task, const InputFile &input,
                         const action::Index &index);

} // namespace ds
