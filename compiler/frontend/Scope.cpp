#include "compiler/frontend/Scope.h"

#include "runtime/model/Paths.h"
#include "runtime/model/Vectors.h"
#include "runtime/support/Lists.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <map>
#include <set>

namespace ds {
namespace {

using Names = std::vector<std::string>;
using FieldsByName = std::map<std::string, const StridedField *, std::less<>>;

/// A chain's inputs, as they are if it runs in one group.
class Scope {
public:
  Scope(std::string group, const FieldsByName &fields,
        const BoundService &service)
      : group(std::move(group)), fields(&fields) {
    for (const BoundOperator &bound : service.chain)
      resolve(bound);
    for (const auto &[name, unresolved] : service.reduced) {
      std::string full = fullName(name);
      Names components = has(full) ? Names() : componentsOf(full);
      reduced[name] = components.empty() ? Names{full} : components;
      for (const std::string &field : reduced[name])
        if (service.projection.reduction.scatters())
          count(field);
    }
  }

  void applyTo(BoundService &service) {
    service.group = group;
    service.reduced = std::move(reduced);
    for (size_t i = 0; i < service.chain.size(); ++i) {
      service.chain[i].group = group;
      service.chain[i].inputFields = std::move(chain[i].fields);
      service.chain[i].inputNames = std::move(chain[i].names);
    }
  }

  /// A name may also be given in full.
  std::string fullName(const std::string &name) const {
    std::string inGroup = childOf(group, name);
    return !hasBelow(inGroup) && isWithin(name, group) && hasBelow(name)
               ? name
               : inGroup;
  }

  bool knows(const std::string &name) const { return hasBelow(fullName(name)); }

  std::string group;
  size_t found = 0, missing = 0;
  const StridedField *firstRead = nullptr; ///< That has a column.

private:
  struct Inputs {
    std::vector<Names> fields;
    Names names;
  };

  bool has(const std::string &name) const {
    return produced.contains(name) || fields->contains(name);
  }

  bool hasBelow(const std::string &path) const {
    auto next = fields->lower_bound(path + "/");
    return has(path) || (next != fields->end() && isWithin(next->first, path));
  }

  Names componentsOf(const std::string &vector) const {
    Names present;
    for (const char *axis : vectorComponents)
      if (has(childOf(vector, axis)))
        present.push_back(childOf(vector, axis));
    return present;
  }

  void count(const std::string &name) {
    auto field = fields->find(name);
    if (produced.contains(name) ||
        (field == fields->end() && leafOf(name) == cellFieldName))
      return;
    ++(field == fields->end() ? missing : found);
    if (!firstRead && field != fields->end() &&
        !field->second->decoding.isConstant)
      firstRead = field->second;
  }

  void resolve(const BoundOperator &bound) {
    const Operator &op = *bound.op;
    Inputs &inputs = chain.emplace_back();
    for (const Variable *input : op.inputs) {
      Names names;
      if (input->isFirstValue())
        names = bound.inputFields[input->index];
      else if (input->centre)
        for (const std::string &field : inputs.fields[input->centre->index])
          names.push_back(neighborName(field, input->shift));
      else
        for (const std::string &name : bound.inputFields[input->index])
          names.push_back(fullName(name));
      inputs.names.push_back(names.size() == 1 && names[0] != group ? names[0]
                                                                    : "");
      if (uint32_t wanted = op.fieldOf(*input).components;
          names.size() == 1 && !has(names[0]) && wanted > 1 && !op.isFlat())
        if (Names components = componentsOf(names[0]);
            components.size() == wanted)
          names = std::move(components);
      for (size_t i = 0; !input->centre && i < names.size(); ++i)
        count(names[i]);
      inputs.fields.push_back(std::move(names));
    }
    for (const Variable *output : op.outputs)
      produced.insert(outputName(op, *output, inputs.names, group));
  }

  const FieldsByName *fields;
  std::set<std::string> produced;
  std::vector<Inputs> chain;
  std::map<std::string, Names> reduced;
};

Error unclear(const BoundService &service, const Names &groups) {
  auto about = [&](const std::string &name) {
    return "it is unclear which group " + quote(name) +
           " is to run on: " + join(groups, " or ") +
           "; choose one with `group`";
  };
  if (const Reduction &reduction = service.projection.reduction;
      service.chain.empty())
    return errorAt(reduction.origin, about(reduction.name()));
  const Operator &op = *service.chain.front().op;
  return errorIn(op, op.main->location, about(op.name));
}

/// The fields that are in no group come first.
Expected<Scope> inferScope(const FieldsByName &fields,
                           const BoundService &service) {
  Scope best("", fields, service);
  std::set<std::string> groups, ofRecords;
  for (const auto &[name, field] : fields) {
    groups.emplace(groupOf(name));
    if (field->space.isRecords() && !field->decoding.isConstant)
      ofRecords.emplace(field->space.isGroup ? groupOf(name) : "");
  }
  groups.erase("");
  if (service.chain.empty() && !service.projection.reduction.scatters())
    return best;
  if (best.missing == 0 && best.firstRead)
    return best.firstRead->space.isGroup
               ? Scope(std::string(groupOf(best.firstRead->field.name)), fields,
                       service)
               : best;
  if (best.missing == 0 && (ofRecords.empty() || ofRecords.contains("")))
    return best;

  Names fitting;
  for (const std::string &group : best.missing == 0 ? ofRecords : groups) {
    Scope scope(group, fields, service);
    if (scope.missing == 0)
      fitting.push_back(group);
    if (scope.missing == 0 || (fitting.empty() && scope.found > best.found))
      best = std::move(scope);
  }
  if (fitting.size() > 1)
    return unclear(service, fitting);
  return best;
}

} // namespace

Status resolveNames(const ServiceProgram &program, const Layout &block,
                    BoundService &service) {
  FieldsByName fields;
  for (const StridedField &each : block)
    if (isWithin(parentOf(each.field.name), program.group))
      fields[each.field.name] = &each;
  if (!program.group.empty() &&
      std::ranges::all_of(fields, [](const auto &each) {
        return each.second->decoding.isConstant;
      }))
    return errorAt(
        program.groupOrigin,
        describeMissingGroup(program.group,
                             transformed(block, &StridedField::field)));
  Expected<Scope> scope = program.group.empty()
                              ? inferScope(fields, service)
                              : Scope(program.group, fields, service);
  if (!scope)
    return scope.error();
  if (program.keep) {
    Scope root("", fields, {});
    service.keep.emplace();
    for (const std::string &name : *program.keep) {
      // A group that was only inferred hides no other.
      bool isOutside = !scope->knows(name) && root.knows(name);
      service.keep->push_back(isOutside ? name : scope->fullName(name));
    }
  }
  scope->applyTo(service);
  return {};
}

} // namespace ds
