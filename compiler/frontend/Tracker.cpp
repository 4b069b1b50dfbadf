#include "compiler/frontend/Tracker.h"

#include "compiler/frontend/Analysis.h"
#include "compiler/frontend/Frontend.h"
#include "runtime/support/Lists.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <ranges>

namespace ds {
namespace {

/// Its input only says which records are meant.
constexpr const char *trackerSource =
    "input { double id; } record { (void)input.id; emit(); }";

bool assignsOutput(const Stmt &stmt) {
  return countIn(stmt, [](const Expr &expr) {
           const Variable *to =
               expr.kind == Expr::Assign ? expr[0].root() : nullptr;
           return to && to->kind == Variable::Output;
         }) > 0;
}

/// The first statement that assigns an output after a `return`; null if none.
const Stmt *findOutputPastReturn(const Stmt &stmt, bool &mayHaveLeft) {
  if (mayHaveLeft)
    return assignsOutput(stmt) ? &stmt : nullptr;
  mayHaveLeft = stmt.kind == Stmt::Return;
  for (const Stmt *child : stmt.children)
    if (const Stmt *found = findOutputPastReturn(*child, mayHaveLeft))
      return found;
  return nullptr;
}

/// A statement whose outputs a record gets only if it is kept; null if none.
const Stmt *findOutputsOfKept(const Operator &op) {
  auto emits = [](const Stmt &stmt) {
    return countIn(stmt,
                   [](const Expr &expr) { return expr.is(Builtin::Emit); }) > 0;
  };
  for (const Stmt &stmt : op.stmts)
    if ((stmt.kind == Stmt::If || stmt.kind == Stmt::Switch) && emits(stmt) &&
        assignsOutput(stmt))
      return &stmt;
  bool mayHaveLeft = false;
  return findOutputPastReturn(*op.main->body, mayHaveLeft);
}

Status prepare(BoundOperator &bound) {
  Operator &op = *bound.op;
  if (op.form != Form::Record)
    return errorIn(op, op.main->location,
                   "with 'track', each operator needs a 'record' body");
  if (const Stmt *stmt = findOutputsOfKept(op))
    return errorIn(op, stmt->location,
                   "with 'track', a record is stored even when it fails the "
                   "test for emit(), and these outputs would then be 0; assign "
                   "them before that test");
  for (const Variable *input : op.inputs) {
    if (!input->isFirstValue())
      continue;
    const Variable &centre = *input->centre;
    Variable &copy = op.variables.emplace_back(
        Variable{.kind = Variable::Output,
                 .name = op.names.emplace_back(std::string(centre.name) +
                                               "/(in " + op.name + ")"),
                 .location = input->location,
                 .type = centre.type,
                 .index = uint32_t(op.outputs.size())});
    op.outputs.push_back(&copy);
    bound.tracks->copies.emplace_back(&centre, &copy);
  }
  return {};
}

Expected<uint32_t> findId(const Layout &block, const BoundService &service) {
  const std::vector<std::string> &names = service.chain.back().inputFields[0];
  std::vector<Field> fields = transformed(block, &StridedField::field);
  for (const BoundOperator &bound : service.chain)
    for (const Variable *output : bound.op->outputs)
      if (bound.outputField(*output).name == names[0])
        return Error{"the id must be a field as it was put, but " +
                     quote(names[0]) + " is an output of " +
                     quote(bound.op->name)};
  size_t place =
      std::ranges::find(fields, names[0], &Field::name) - fields.begin();
  if (place == fields.size())
    return Error{describeMissingField(names[0], fields)};
  const auto &[field, strideBytes, space, decoding, gpu] = block[place];
  if (!space.isRecords())
    return Error{"the id must be a field of records, which " +
                 quote(field.name) + " is not"};
  if (decoding.isConstant || field.components != 1 ||
      scalarType(field.type)->isFloat())
    return Error{"the id must be one integer for each record, which " +
                 quote(describe(field)) + " is not"};
  return uint32_t(place);
}

} // namespace

Status appendTracker(BoundService &service) {
  // A threshold must go on following all records, to be ready for the next step
  // that selects.
  bool adapts = false;
  for (BoundOperator &bound : service.chain | std::views::reverse) {
    adapts |= areProvisional(bound.op->initialParams());
    bound.tracks = {.seesPassedOver = adapts};
    if (Status prepared = prepare(bound); !prepared)
      return prepared;
  }
  const Reduction &reduction = service.projection.reduction;
  auto op = parseOperator({trackerName, {"<track>", trackerSource}});
  if (!op)
    return op.error();
  service.chain.push_back({.op = std::move(*op),
                           .inputFields = {{reduction.track->id}},
                           .inputNames = {reduction.track->id},
                           .bindingOrigins = {reduction.origin},
                           .tracks = BoundOperator::Tracks()});
  return {};
}

Status addTrackedFields(const Layout &block, BoundService &service) {
  Projection &projection = service.projection;
  Expected<uint32_t> id = findId(block, service);
  if (!id)
    return errorAt(projection.reduction.origin,
                   "cannot track: " + id.error().message);
  auto supply = [&](Source::Kind kind, const Field &field) {
    service.layout.push_back({field, field.recordBytes()});
    service.sources.push_back({kind, *id});
    return field;
  };
  projection.trackColumns = {
      supply(Source::Kind::Standing, {standingName, ScalarType::U8}),
      supply(Source::Kind::Id, {"/(id)", ScalarType::I64})};
  for (const BoundOperator &bound : service.chain) {
    for (const Variable *input : bound.op->inputs)
      if (input->isFirstValue())
        supply(Source::Kind::First, bound.op->fieldOf(*input));
    for (const auto &[input, copy] : bound.tracks->copies)
      projection.trackColumns.push_back(bound.outputField(*copy));
  }
  return {};
}

} // namespace ds
