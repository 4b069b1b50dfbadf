#include "compiler/frontend/Binder.h"

#include "abi/Image.h"
#include "compiler/frontend/Frontend.h"
#include "compiler/frontend/IterationDomain.h"
#include "compiler/frontend/RecordLoop.h"
#include "compiler/frontend/ScatterOperator.h"
#include "compiler/frontend/Scope.h"
#include "compiler/frontend/Tracker.h"
#include "runtime/model/Paths.h"
#include "runtime/model/PeriodicCell.h"
#include "runtime/reduce/Bins.h"
#include "runtime/support/Lists.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <set>

namespace ds {
namespace {

const Field *findField(const std::vector<Field> &fields,
                       const std::string &name) {
  auto found = std::ranges::find(fields, name, &Field::name);
  return found == fields.end() ? nullptr : &*found;
}

bool isNeighbor(const Field &field) {
  return centreName(field.name) != field.name;
}

/// A qualified binding wins over a plain one, which serves every operator.
Status applyBindings(const ServiceProgram &program, BoundService &service) {
  std::vector<std::string> known;
  for (BoundOperator &bound : service.chain) {
    const Operator &op = *bound.op;
    for (const Variable *input : op.inputs) {
      if (input->centre) {
        std::vector<std::string> names =
            bound.inputFields[input->centre->index];
        for (std::string &field : names)
          field = neighborName(field, input->shift);
        if (input->isFirstValue())
          names = {std::string(input->name)};
        bound.inputFields.push_back(std::move(names));
        bound.inputNames.emplace_back();
        bound.bindingOrigins.emplace_back();
        continue;
      }
      std::string name(input->name);
      const Binding *chosen = nullptr;
      for (const std::string &spelling : {name, op.name + "." + name}) {
        known.push_back(spelling);
        for (const Binding &binding : program.bindings)
          chosen = binding.input == spelling ? &binding : chosen;
      }
      bound.inputFields.push_back(chosen ? chosen->fields
                                         : std::vector<std::string>{name});
      bound.bindingOrigins.push_back(chosen ? chosen->origin : "");
      size_t given = bound.inputFields.back().size();
      bound.inputNames.push_back(given == 1 ? bound.inputFields.back()[0] : "");
      uint32_t components = op.fieldOf(*input).components;
      if (chosen && given != 1 && given != components)
        return errorAt(
            chosen->origin,
            quote(describe(op.fieldOf(*input))) + " of " + quote(op.name) +
                " is bound to " + plural(given, "field") + "; give one" +
                (components == 1 ? "" : ", or one for each component"));
    }
  }
  for (const Binding &binding : program.bindings) {
    if (std::ranges::count(known, binding.input) > 0)
      continue;
    std::string hint = didYouMean(binding.input, known);
    if (hint.empty() && !known.empty())
      hint = "; the inputs are " + join(known);
    return errorAt(binding.origin,
                   "no operator has an input " + quote(binding.input) + hint);
  }
  return {};
}

bool mayRound(const ServiceProgram &program, const std::string &input) {
  return std::ranges::any_of(program.bindings, [&](const Binding &binding) {
    return binding.mayRound && binding.input == input;
  });
}

Status checkInput(const ServiceProgram &program, const BoundOperator &bound,
                  const Variable &input, const std::vector<Field> &known) {
  const Operator &op = *bound.op;
  if (input.isFirstValue() || op.name == trackerName)
    return {};
  const std::vector<std::string> &names = bound.inputFields[input.index];
  Field wanted = op.fieldOf(input);
  // If a binding chose the field, the mistake is likelier there.
  auto fail = [&](const std::string &message) {
    const std::string &binding = bound.bindingOrigins[input.index];
    if (bound.scatter)
      return errorAt(binding, message);
    if (binding.empty())
      return errorIn(op, input.location, message);
    return errorAt(binding, message + "\n" + op.sources.origin(input.location) +
                                ": note: the input is declared here");
  };
  for (const std::string &name : names) {
    const Field *field =
        op.isFlat() ? findField(bound.before, name) : bound.findInput(name);
    if (!field)
      return fail(describeMissingField(name, known));
    if (const StridedField *encoded = bound.findEncoded(name))
      if (const std::string &addend = encoded->decoding.addend;
          !addend.empty() && !findField(bound.before, addend))
        return fail("the true " + quote(name) + " needs " + quote(addend) +
                    ", and " + describeMissingField(addend, known));
    std::string mismatch = "the field " + quote(describe(*field)) +
                           " cannot be read as " + quote(describe(wanted));
    uint32_t components = names.size() == 1 ? wanted.components : 1;
    if (field->components != components && !op.isFlat())
      return fail(mismatch + ": it has " +
                  plural(field->components, "component") + ", not " +
                  std::to_string(components) +
                  (field->components > maxAxisComponents
                       ? "; if it is a grid, put it with ds_put_grid, or in "
                         "Python as a ds.Grid"
                       : ""));
    if (input.type->innermost().isBool && sizeOf(field->type) != 1)
      return fail("the field " + quote(describe(*field)) +
                  " cannot be read as a bool, which needs one byte");
    if (!input.type->innermost().isBool && !widens(field->type, wanted.type) &&
        !mayRound(program, op.name + "." + std::string(input.name)))
      return fail(mismatch + ": " + nameOf(wanted.type) +
                  " does not hold every " + nameOf(field->type));
  }
  return {};
}

void addOutputs(BoundOperator &bound) {
  const Operator &op = *bound.op;
  if (op.isFlat()) {
    bound.after = {bound.outputField(*op.outputs[0])};
    return;
  }
  bound.after = bound.before;
  for (const Variable *output : op.outputs) {
    Field field = bound.outputField(*output);
    // A vector takes the place of its components.
    std::erase_if(bound.after, [&](const Field &old) {
      return isWithin(parentOf(old.name), field.name) && !isNeighbor(old);
    });
    // A position that was read has its offset in it.
    for (const auto &[name, given] : bound.encoded)
      if (isWithin(name, field.name))
        std::erase_if(bound.after,
                      [&, &addend = given.decoding.addend](const Field &old) {
                        return old.name == addend;
                      });
    auto replaced = std::ranges::find(bound.after, field.name, &Field::name);
    if (replaced == bound.after.end())
      bound.after.push_back(field);
    else
      *replaced = field;
  }
}

/// Those that an input may have been meant to read.
std::vector<Field> candidates(const ServiceProgram &program,
                              const Layout &block,
                              const std::vector<Field> &before) {
  std::vector<Field> known = before;
  for (const StridedField &given : block)
    if (!groupOf(given.field.name).empty() &&
        isWithin(given.field.name, program.group) &&
        !findField(before, given.field.name))
      known.push_back(given.field);
  return known;
}

/// `fields` are those that leave the last operator.
Status chooseStored(const ServiceProgram &program, const Layout &block,
                    std::vector<Field> fields, BoundService &service) {
  std::vector<Field> keepable = fields;
  for (const StridedField &given : block)
    if (!findField(fields, given.field.name) &&
        isWithin(given.field.name, program.group) &&
        std::ranges::count(service.layout, given.field, &StridedField::field) ==
            0)
      keepable.push_back(given.field);
  for (const std::string &name :
       service.keep.value_or(std::vector<std::string>()))
    if (std::ranges::none_of(keepable, [&](const Field &field) {
          return isWithin(field.name, name);
        }))
      return errorAt(program.keepOrigin,
                     "cannot keep " + quote(name) + ": " +
                         describeMissingField(name, keepable));
  bool hasCoordinates =
      std::ranges::count(service.sources, Source::Kind::Coordinates,
                         &Source::kind) > 0;
  std::erase_if(fields, [&](const Field &field) {
    if (hasCoordinates && field.name == service.coordinatesName())
      return !service.storesCoordinates;
    // A grid that was aligned with the cells may be stored in its own shape.
    return isNeighbor(field) || !service.keeps(field.name) ||
           std::ranges::any_of(service.projection.aligned, [&](GridRef grid) {
             return block[grid.field].field.name == field.name &&
                    std::ranges::count(service.projection.copied, grid.field);
           });
  });
  service.stored = std::move(fields);
  return {};
}

/// A `sample` or `filter` body passes values on as they were stored.
std::set<std::string> madeBy(const BoundOperator &bound) {
  std::set<std::string> names;
  for (const Variable *output : bound.op->outputs)
    if (!bound.op->isFlat())
      names.insert(bound.outputField(*output).name);
  return names;
}

/// A new offset would no longer be added to a position that is still `encoded`.
Status checkOffsets(const BoundOperator &bound,
                    const std::map<std::string, StridedField> &encoded) {
  for (const std::string &made : madeBy(bound))
    for (const auto &[name, given] : encoded)
      if (isWithin(given.decoding.addend, made) && findField(bound.after, name))
        return Error{"an operator's output replaces " + quote(made) +
                     ", which is part of " + quote(name) +
                     "; replace the position, which is read with its offset"};
  return {};
}

/// Bins take the place of all fields. A coarsening needs its weight, whether or
/// not that is kept.
Status prepareReduction(const Reduction &reduction, const Layout &block,
                        BoundService &service) {
  if (reduction.scatters()) {
    service.keep.emplace();
    return appendScatter(reduction, block, service);
  }
  Projection &projection = service.projection;
  projection.hasFeatures = !service.emptyFeatures().empty();
  if (service.reduced.empty())
    return {};
  projection.weight = service.reduced.begin()->second.front();
  if (!service.keeps(projection.weight) &&
      std::ranges::any_of(service.chain, [&](const BoundOperator &bound) {
        return madeBy(bound).contains(projection.weight);
      })) {
    projection.hidesWeight = true;
    service.keep->push_back(projection.weight);
  }
  return {};
}

Status checkGridReduction(const Layout &block, const BoundService &service) {
  const Projection &projection = service.projection;
  const Reduction &reduction = projection.reduction;
  if (!reduction || reduction.scatters())
    return {};
  auto refuse = [&](const std::string &why) {
    return errorAt(reduction.origin, quote(reduction.name()) + why);
  };
  if (projection.grid && !projection.keepsGrid && !service.stored.empty())
    return refuse(" needs whole grids, but an operator does not keep every "
                  "cell; to leave a cell out, make its value NAN");
  std::vector<Field> fields = transformed(block, &StridedField::field);
  appendAll(fields, service.stored);
  if (const Field *weight = findField(fields, projection.weight);
      !projection.weight.empty() && (!weight || weight->components != 1))
    return refuse(" needs one number as its weight, but " +
                  (weight ? "that is " + quote(describe(*weight))
                          : describeMissingField(projection.weight, fields)));
  return {};
}

void listModels(const Layout &block, const Projection &projection,
                FieldChanges &changes) {
  auto dimsOf = [&](GridRef grid) {
    return block[grid.field].space.dims - (grid.components > 1);
  };
  changes.dims = dimsOf(*projection.grid);
  auto add = [&](GridRef grid) {
    using enum ModelGrid::Components;
    const auto &[field, strideBytes, space, decoding, gpu] = block[grid.field];
    if (grid.components == 1)
      changes.models.push_back({field.name, space.staggered});
    else
      changes.models.push_back(
          {field.name, 0, space.firstExtent == grid.components ? First : Last});
  };
  add(*projection.grid);
  for (GridRef grid : projection.aligned)
    if (projection.isDerived && grid != *projection.grid &&
        dimsOf(grid) == changes.dims)
      add(grid);
}

FieldChanges listChanges(const Layout &block, const BoundService &service) {
  const Projection &projection = service.projection;
  std::vector<std::string> before, read, made;
  std::vector<std::string> after = transformed(service.stored, &Field::name);
  // So that the bins can have their units.
  if (projection.binned)
    after = service.chain.back().inputNames;
  std::set<std::string> outputs;
  std::set<std::string> redefined;
  for (const BoundOperator &bound : service.chain) {
    outputs.merge(madeBy(bound));
    for (const Variable *output : bound.op->outputs)
      if (!output->isConverted && !bound.op->isFlat())
        redefined.insert(bound.outputField(*output).name);
    for (const Variable *attribute : bound.op->attributes)
      if (!bound.scatter && (!service.group.empty() ||
                             PeriodicCell::isAttribute(attribute->name)))
        read.push_back(childOf(service.group, attribute->name));
  }
  if (service.storesCoordinates)
    for (std::set<std::string> *names : {&outputs, &redefined})
      names->insert(service.coordinatesName());
  for (const std::string &name : after)
    if (outputs.contains(name))
      made.push_back(name);
  for (uint32_t field : projection.copied)
    after.push_back(block[field].field.name);
  for (const StridedField &given : block) {
    const std::string &name = given.field.name;
    if (!given.decoding.isConstant)
      before.push_back(name);
    bool isReduced =
        projection.reduction &&
        (name == projection.weight || std::ranges::count(after, name) > 0);
    if (isReduced ||
        std::ranges::any_of(service.chain, [&](const BoundOperator &bound) {
          return bound.reads(name);
        }))
      read.push_back(name);
  }
  FieldChanges changes = FieldChanges::between(before, after, std::move(made));
  changes.read = std::move(read);
  for (const std::string &name : changes.made)
    if (!redefined.contains(name))
      changes.converted.push_back(name);
  if (!service.chain.empty())
    changes.group = service.group;
  if (projection.grid)
    listModels(block, projection, changes);
  return changes;
}

} // namespace

std::string describeMissingField(const std::string &name,
                                 const std::vector<Field> &fields) {
  std::vector<std::string> names, declarations;
  for (const Field &field : fields) {
    if (isNeighbor(field))
      continue;
    names.push_back(field.name);
    declarations.push_back(describe(field));
  }
  return "there is no field " + quote(name) + " (" +
         (fields.empty() ? "there are no fields"
                         : "the fields are " + join(declarations)) +
         ")" + didYouMean(name, names);
}

Error errorIn(const Operator &op, Location location,
              const std::string &message) {
  return errorAt(op.sources.origin(location),
                 message + "\n" + op.sources.excerpt(location));
}

const Field *BoundOperator::regroupedField() const {
  return op->isFlat() ? findField(before, inputFields[0][0]) : nullptr;
}

std::string outputName(const Operator &op, const Variable &output,
                       const std::vector<std::string> &inputNames,
                       const std::string &group) {
  const Variable *input = findNamed(op.inputs, output.name);
  return input && !inputNames[input->index].empty()
             ? inputNames[input->index]
             : childOf(group, output.name);
}

Field BoundOperator::outputField(const Variable &output) const {
  Field field = op->fieldOf(output);
  field.name = outputName(*op, output, inputNames, group);
  return field;
}

const Field *BoundOperator::findInput(const std::string &name) const {
  const Field *field = findField(before, name);
  const StridedField *constant = field ? nullptr : findEncoded(name);
  return constant && constant->decoding.isConstant ? &constant->field : field;
}

const StridedField *BoundOperator::findEncoded(const std::string &name) const {
  auto found = encoded.find(centreName(name));
  return found == encoded.end() || op->isFlat() ? nullptr : &found->second;
}

bool BoundOperator::reads(const std::string &name) const {
  for (const std::vector<std::string> &names : inputFields)
    for (const std::string &each : names)
      if (const StridedField *field = findEncoded(each);
          each == name || (field && field->decoding.addend == name))
        return true;
  return false;
}

bool BoundService::keeps(const std::string &field) const {
  return !keep || std::ranges::any_of(*keep, [&](const std::string &name) {
    return isWithin(field, name);
  });
}

std::string BoundService::coordinatesName() const {
  return childOf(group, cellFieldName);
}

ParamSet BoundService::initialParams() const {
  ParamSet params;
  for (const BoundOperator &bound : chain)
    std::ranges::move(bound.op->initialParams(), std::back_inserter(params));
  if (projection.reduction.track)
    params.push_back(TrackState().asParam());
  return params;
}

FeatureSet BoundService::emptyFeatures() const {
  FeatureSet features;
  for (const BoundOperator &bound : chain)
    for (const FeatureDeclaration &feature : bound.op->features)
      features.push_back(feature.empty);
  return features;
}

Expected<BoundService> parseService(const ServiceProgram &program,
                                    ServiceProgram *standalone) {
  BoundService service;
  std::vector<std::string> errors;
  for (size_t i = 0; i < program.operators.size(); ++i) {
    auto op = parseOperator(
        program.operators[i],
        {standalone ? &standalone->operators[i].includes : nullptr});
    if (op && !(*op)->main)
      op = errorIn(**op, (*op)->schedule->location,
                   "this is a pull policy; an operator of a service needs a "
                   "'record' or 'block' body");
    if (op)
      service.chain.push_back({std::move(*op)});
    else
      errors.push_back(op.error().message);
  }
  if (!errors.empty())
    return Error{join(errors, "\n"), true};
  if (Status bound = applyBindings(program, service); !bound)
    return bound.error();
  service.projection.reduction = program.reduction;
  if (Status added =
          program.reduction.track ? appendTracker(service) : Status();
      !added)
    return added.error();
  if (program.reduction.scatters())
    for (const std::string &name : Bins(program.reduction).fieldNames())
      service.reduced[name];
  if (const auto *boxes = program.reduction.as<Coarsening>();
      boxes && !boxes->weight.empty())
    service.reduced[boxes->weight];
  return service;
}

Expected<BoundService> bindService(const ServiceProgram &program,
                                   const Layout &layout) {
  Expected<BoundService> service = parseService(program);
  if (!service)
    return service;
  if (Status named = resolveNames(program, layout, *service); !named)
    return named.error();
  if (Status prepared = prepareReduction(program.reduction, layout, *service);
      !prepared)
    return prepared.error();
  std::map<std::string, StridedField> encoded;
  for (const StridedField &given : layout)
    if (given.decoding != Decoding()) {
      encoded[given.field.name] = given;
      // A position means nothing without its offset.
      if (service->keep && service->keeps(given.field.name) &&
          std::ranges::count(layout, given.decoding.addend,
                             [](auto &each) { return each.field.name; }) > 0)
        service->keep->push_back(given.decoding.addend);
    }
  if (Status chosen = chooseIterationDomain(program, layout, *service); !chosen)
    return chosen.error();
  if (Status added = program.reduction.track
                         ? addTrackedFields(layout, *service)
                         : Status();
      !added)
    return added.error();
  std::vector<Field> fields;
  for (const StridedField &field : service->layout)
    fields.push_back(field.field);

  for (size_t i = 0; i < service->chain.size(); ++i) {
    BoundOperator &bound = service->chain[i];
    bound.before = fields;
    bound.encoded = encoded;
    // Only now is the type of a flat body's field known.
    ParseOptions options;
    if (const Field *flat = bound.regroupedField()) {
      options.flatType = flat->type;
      auto typed = parseOperator(program.operators[i], options);
      if (!typed)
        return typed.error();
      bound.op = std::move(*typed);
    }
    std::vector<std::string> errors;
    std::set<std::string> written;
    for (const Variable *output : bound.op->outputs)
      if (std::string name = bound.outputField(*output).name;
          !written.insert(name).second)
        errors.push_back(
            errorIn(*bound.op, output->location,
                    "once bound, two outputs are the field " + quote(name))
                .message);
    std::vector<Field> known = candidates(program, layout, fields);
    for (const Variable *input : bound.op->inputs)
      if (Status fits = checkInput(program, bound, *input, known);
          !fits && (!input->centre || errors.empty()))
        errors.push_back(fits.error().message);
    if (!errors.empty())
      return Error{join(errors, "\n"), true};
    if (bound.op->form != Form::Record)
      if (auto copy = parseOperator(program.operators[i], options);
          copy && raiseToRecords(**copy))
        bound.raised = std::move(*copy);
    addOutputs(bound);
    fields = bound.after;
    for (const std::string &name : madeBy(bound))
      encoded.erase(name);
    if (Status whole = checkOffsets(bound, encoded); !whole)
      return whole.error();
  }

  if (Status kept = chooseStored(program, layout, std::move(fields), *service);
      !kept)
    return kept.error();
  if (Status fits = checkGridReduction(layout, *service); !fits)
    return fits.error();
  service->projection.changes = listChanges(layout, *service);
  return service;
}

Layout declaredLayout(const BoundService &service) {
  std::vector<Field> fields, produced;
  uint32_t dims = 0;
  for (const BoundOperator &bound : service.chain) {
    for (const Variable *input : bound.op->inputs) {
      if (input->centre) {
        dims = std::max<uint32_t>(dims, input->shift.size());
        continue;
      }
      const std::vector<std::string> &names = bound.inputFields[input->index];
      Field field = bound.op->fieldOf(*input);
      field.components /= names.size();
      for (const std::string &name : names) {
        field.name = name;
        if (!findField(fields, name) && !findField(produced, name))
          fields.push_back(field);
      }
    }
    for (const Variable *output : bound.op->outputs)
      produced.push_back(bound.outputField(*output));
  }
  if (dims == 0)
    return packedLayout(fields);
  Layout grids;
  for (const Field &field : fields)
    if (field.name != cellFieldName)
      grids.push_back({field, field.recordBytes(), {1, dims}});
  return grids;
}

} // namespace ds
