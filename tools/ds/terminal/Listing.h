// What `ds ls` and `ds query` print.
#pragma once

#include "runtime/journal/OutputFolder.h"
#include "runtime/model/StepEntry.h"

#include <ostream>
#include <set>

namespace ds {

/// By service, then step.
using StepList = std::vector<const StepEntry *>;

/// For each service, its steps and its fields' shapes and ranges over them all.
/// Those named in `streams` are called so.
void printServices(std::ostream &out, const StepList &steps,
                   const std::set<std::string> &streams);
/// A line for each step's file.
void printPaths(std::ostream &out, const OutputFolder &output,
                const StepList &steps);
/// Everything that the index knows of the steps.
void printJson(std::ostream &out, const OutputFolder &output,
               const StepList &steps);

} // namespace ds
