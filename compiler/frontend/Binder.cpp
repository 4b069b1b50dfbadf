#include "compiler/frontend/Binder.h"

#include "abi/Image.h"
#include "compiler/frontend/Frontend.h"
#include "compiler/frontend/IterationDomain.h"
#include "compiler/frontend/RecordLoop.h"
#include "runtime/support/Text.h"

#include <algorithm>

namespace ds {
namespace {

const Field *findField(const std::vector<Field> &fields,
                       const std::string &name) {
  auto found = std::ranges::find(fields, name, &Field::name);
  return found == fields.end() ? nullptr : &*found;
}

bool isNeighbor(const Field &field) {
  return field.name.find('/') != std::string::npos;
}

std::string missingField(const std::string &name,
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
        bound.inputFields.push_back(std::move(names));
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
                  const Variable &input) {
  const Operator &op = *bound.op;
  const std::vector<std::string> &names = bound.inputFields[input.index];
  Field wanted = op.fieldOf(input);
  // If a binding chose the field, the mistake is likelier there.
  auto fail = [&](const std::string &message) {
    const std::string &binding = bound.bindingOrigins[input.index];
    if (binding.empty())
      return errorIn(op, input.location, message);
    return errorAt(binding, message + "\n" + op.sources.origin(input.location) +
                                ": note: the input is declared here");
  };
  for (const std::string &name : names) {
    const Field *field = findField(bound.before, name);
    if (!field)
      return fail(missingField(name, bound.before));
    std::string mismatch = "the field " + quote(describe(*field)) +
                           " cannot be read as " + quote(describe(wanted));
    uint32_t components = names.size() == 1 ? wanted.components : 1;
    if (field->components != components && !op.isFlat())
      return fail(mismatch + ": it has " +
                  plural(field->components, "component") + ", not " +
                  std::to_string(components));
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
    auto replaced = std::ranges::find(bound.after, field.name, &Field::name);
    if (replaced == bound.after.end())
      bound.after.push_back(field);
    else
      *replaced = field;
  }
}

/// `fields` are those that leave the last operator.
Status chooseStored(const ServiceProgram &program, const Layout &block,
                    std::vector<Field> fields, BoundService &service) {
  std::vector<Field> keepable = fields;
  for (const StridedField &given : block)
    if (!findField(fields, given.field.name) &&
        std::ranges::count(service.layout, given.field, &StridedField::field) ==
            0)
      keepable.push_back(given.field);
  for (const std::string &name :
       program.keep.value_or(std::vector<std::string>()))
    if (!findField(keepable, name))
      return errorAt(program.keepOrigin, "cannot keep " + quote(name) + ": " +
                                             missingField(name, keepable));
  bool hasCoordinates =
      std::ranges::count(service.sources, Source::Kind::Coordinates,
                         &Source::kind) > 0;
  std::erase_if(fields, [&](const Field &field) {
    if (hasCoordinates && field.name == cellFieldName)
      return !service.storesCoordinates;
    return isNeighbor(field) ||
           (program.keep && std::ranges::count(*program.keep, field.name) == 0);
  });
  service.stored = std::move(fields);
  return {};
}

} // namespace

Error errorIn(const Operator &op, Location location,
              const std::string &message) {
  return errorAt(op.sources.origin(location),
                 message + "\n" + op.sources.excerpt(location));
}

const Field *BoundOperator::regroupedField() const {
  return op->isFlat() ? findField(before, inputFields[0][0]) : nullptr;
}

Field BoundOperator::outputField(const Variable &output) const {
  Field field = op->fieldOf(output);
  for (const Variable *input : op->inputs)
    if (input->name == output.name && inputFields[input->index].size() == 1)
      field.name = inputFields[input->index][0];
  return field;
}

ParamSet BoundService::initialParams() const {
  ParamSet params;
  for (const BoundOperator &bound : chain)
    std::ranges::move(bound.op->initialParams(), std::back_inserter(params));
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
  return service;
}

Expected<BoundService> bindService(const ServiceProgram &program,
                                   const Layout &layout) {
  Expected<BoundService> service = parseService(program);
  if (!service)
    return service;
  if (Status chosen = chooseIterationDomain(program, layout, *service); !chosen)
    return chosen.error();
  std::vector<Field> fields;
  for (const StridedField &field : service->layout)
    fields.push_back(field.field);

  for (size_t i = 0; i < service->chain.size(); ++i) {
    BoundOperator &bound = service->chain[i];
    bound.before = fields;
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
    for (const Variable *input : bound.op->inputs)
      if (Status fits = checkInput(program, bound, *input);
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
  }

  if (Status kept = chooseStored(program, layout, std::move(fields), *service);
      !kept)
    return kept.error();
  return service;
}

Layout declaredLayout(const BoundService &service) {
  std::vector<Field> fields, produced;
  uint32_t dims = 0;
  for (const BoundOperator &bound : service.chain) {
    for (const Variable *input : bound.op->inputs) {
      if (input->centre) {
        dims = input->shift.size();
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
