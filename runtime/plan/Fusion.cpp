#include "runtime/plan/Fusion.h"

#include "runtime/plan/Services.h"

#include <algorithm>

namespace ds {
namespace {

/// Whether `second` sees the same fields, whether or not they were in a file.
bool passesFieldsOn(const ServiceProgram &first, const ServiceProgram &second) {
  // In a file, a slice's cells have coordinates of their own.
  if (!second.operators.empty() || second.reduction)
    return !first.keep && first.slice.ranges.empty();
  return !first.keep || !second.keep ||
         std::ranges::all_of(*second.keep, [&](const std::string &field) {
           return std::ranges::count(*first.keep, field) > 0;
         });
}

bool canFuse(const Service &first, const Service &second) {
  const Selection all;
  // A stencil and a slice need the whole of what comes before them.
  return first.program.reduction.isEmpty() && !second.program.reduction.track &&
         second.reach == 0 && second.program.slice.ranges.empty() &&
         (second.program.group.empty() ||
          second.program.group == first.program.group) &&
         passesFieldsOn(first.program, second.program) &&
         // A `specialize` must see each of its own steps.
         (second.selection == all ||
          (first.selection == all && !first.specializes)) &&
         first.selection.pausedFrom == Selection::never &&
         (!first.specializes || !second.specializes ||
          // One trial would show the second what the first does not keep.
          (first.lag == second.lag && !first.needsTrial(first.params) &&
           !second.needsTrial(second.params)));
}

/// Adds the operators of `part`, with each param and binding qualified so that
/// it reaches only them.
void append(Service &whole, const Service &part) {
  const ServiceProgram &program = part.program;
  for (size_t i = 0; i < program.operators.size(); ++i) {
    const std::string &own = program.operators[i].name;
    std::string name = own;
    for (int n = 2; std::ranges::count(whole.program.operators, name,
                                       &OperatorSource::name) > 0;
         ++n)
      name = own + "_" + std::to_string(n);
    whole.program.operators.push_back(program.operators[i]);
    whole.program.operators.back().name = name;
    if (part.splitAfter == own)
      whole.splitAfter = name;

    for (const std::string &input : part.facts[i].inputs)
      for (const std::string &spelling : {input, own + "." + input})
        for (Binding binding : program.bindings)
          if (std::exchange(binding.input, name + "." + input) == spelling)
            whole.program.bindings.push_back(std::move(binding));
    for (ParamAssignment assignment : part.assignments)
      if (const Param *param = *findParam(part.params, assignment.name);
          param->op == own) {
        assignment.name = name + "." + param->name;
        whole.assignments.push_back(std::move(assignment));
      }
  }
}

} // namespace

std::optional<Service> fuseServices(const Service &first, const Service &second,
                                    CompileWorker &compiler) {
  if (!canFuse(first, second))
    return std::nullopt;
  Service whole = second;
  const ServiceProgram &keeper =
      second.program.keep ? second.program : first.program;
  whole.input = first.input;
  whole.program = {.name = second.key.name,
                   .keep = keeper.keep,
                   .keepOrigin = keeper.keepOrigin,
                   .slice = first.program.slice,
                   .sliceOrigin = first.program.sliceOrigin,
                   .group = first.program.group,
                   .groupOrigin = first.program.groupOrigin,
                   .reduction = second.program.reduction};
  whole.assignments.clear();
  append(whole, first);
  append(whole, second);
  // random() is seeded by the operator's name, which a repeat has lost.
  for (size_t i = 0; i < second.facts.size(); ++i)
    if (second.facts[i].callsRandom &&
        whole.program.operators[first.program.operators.size() + i].name !=
            second.program.operators[i].name)
      return std::nullopt;
  if (second.selection == Selection())
    whole.selection = first.selection;
  if (second.place == Placement::Auto)
    whole.place = first.place;
  if (second.overhead == 0)
    whole.overhead = first.overhead;
  if (first.specializes || second.lag == 0)
    whole.lag = first.lag ? first.lag : second.lag;
  if (first.specializes)
    whole.hasLagZero = first.hasLagZero;
  if (whole.hasLagZero)
    whole.lag = 0;
  // Each half has given its warnings already.
  std::string warnings;
  Expected<Service> checked = checkService(whole, compiler, warnings);
  if (!checked || (checked->place == Placement::Split &&
                   !checked->headLength(checked->splitAfter)))
    return std::nullopt;
  return std::move(*checked);
}

} // namespace ds
