#include "test/compiler/interpreter/Evaluator.h"

#include "compiler/frontend/RecordLoop.h"

#include <algorithm>
#include <utility>

namespace ds {
namespace {

uint64_t scramble(uint64_t z) {
  z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9;
  z = (z ^ (z >> 27)) * 0x94D049BB133111EB;
  return z ^ (z >> 31);
}

uint64_t keyedHash(uint64_t key, uint64_t number) {
  return scramble(scramble(key) + (number + 1) * 0x9E3779B97F4A7C15);
}

} // namespace

Evaluator::Evaluator(const Operator &op, const test::Block &input)
    : op(op), input(input) {
  for (const Variable &variable : op.variables)
    storage[&variable] = variable.values;
  for (const FeatureDeclaration &feature : op.features) {
    features.push_back(feature.empty);
    tallies.emplace_back(feature.empty.elements.size());
  }
  if (op.form == Form::Block)
    if (Expected<RecordLoop> loop = findRecordLoop(op))
      recordCounter = loop->counter;
}

void Evaluator::run(const Function &body, int64_t fuelUnits) {
  fuel = fuelUnits;
  draws = 0;
  temporaries.clear();
  for (const Variable *output : op.outputs)
    storage[output].assign(output->type->scalars, {});
  execute(*body.body);
}

FeatureSet Evaluator::finishFeatures() {
  for (size_t f = 0; f < features.size(); ++f)
    for (size_t e = 0; e < tallies[f].size(); ++e)
      features[f].elements[e] = tallies[f][e].finish();
  return features;
}

void Evaluator::fault(Location location) const {
  throw InterpreterFault{op.sources.origin(location), record};
}

Evaluator::Flow Evaluator::execute(const Stmt &stmt) {
  for (const Variable *local : stmt.locals)
    storage[local].assign(local->type->scalars, {});
  switch (stmt.kind) {
  case Stmt::Expression:
    evaluate(*stmt.expr);
    return Flow::Next;
  case Stmt::Compound:
    return executeFrom(stmt, 0);
  case Stmt::If:
    if (scalar(*stmt.expr).isTrue())
      return execute(*stmt.children[0]);
    return executeFrom(stmt, 1);
  case Stmt::Loop:
    return executeLoop(stmt);
  case Stmt::Switch:
    return executeSwitch(stmt);
  case Stmt::Return:
    returned = stmt.expr ? evaluate(*stmt.expr) : Numbers();
    return Flow::Return;
  default:
    return stmt.kind == Stmt::Break ? Flow::Break : Flow::Continue;
  }
}

Evaluator::Flow Evaluator::executeFrom(const Stmt &owner, size_t first) {
  for (size_t i = first; i < owner.children.size(); ++i)
    if (Flow flow = execute(*owner.children[i]); flow != Flow::Next)
      return flow;
  return Flow::Next;
}

Evaluator::Flow Evaluator::executeLoop(const Stmt &loop) {
  for (bool tests = loop.testsFirst;; tests = true) {
    if (tests && loop.expr && !scalar(*loop.expr).isTrue())
      return Flow::Next;
    if (--fuel < 0)
      fault(loop.location);
    Flow flow = execute(*loop.children[0]);
    if (flow == Flow::Break || flow == Flow::Return)
      return flow == Flow::Break ? Flow::Next : flow;
    if (loop.step)
      evaluate(*loop.step);
  }
}

Evaluator::Flow Evaluator::executeSwitch(const Stmt &stmt) {
  std::optional<int64_t> value = scalar(*stmt.expr).integer;
  auto label = std::ranges::find(stmt.cases, value, &Stmt::Case::value);
  if (label == stmt.cases.end())
    label = std::ranges::find(stmt.cases, std::optional<int64_t>(),
                              &Stmt::Case::value);
  Flow flow =
      label == stmt.cases.end() ? Flow::Next : executeFrom(stmt, label->child);
  return flow == Flow::Break ? Flow::Next : flow;
}

// Only a flat body's result is ever shorter than its indices reach.
Evaluator::Numbers Evaluator::read(const Reference &from) {
  if (from.offset >= from.object->size())
    return Numbers(1);
  auto first = from.object->begin() + int64_t(from.offset);
  return {first, first + int64_t(from.type->scalars)};
}

void Evaluator::write(const Reference &to, const Numbers &values) {
  if (to.offset >= to.object->size())
    to.object->resize(to.offset + 1);
  std::ranges::copy(values, to.object->begin() + int64_t(to.offset));
}

int64_t Evaluator::checkedIndex(const Expr &expr, uint64_t extent) {
  int64_t position = scalar(expr).integer;
  if (position < 0 || uint64_t(position) >= extent)
    fault(expr.location);
  return position;
}

Evaluator::Reference Evaluator::locate(const Expr &expr) {
  if (expr.kind == Expr::Name)
    return expr.variable->kind == Variable::Reference
               ? references.at(expr.variable)
               : Reference{&storage[expr.variable], 0, expr.type};
  if (expr.kind == Expr::Initialize) {
    Numbers *object = &storage[expr.variable];
    for (size_t i = 0; i < expr.operands.size(); ++i)
      write({object, expr.offsets[i]}, evaluate(expr[i]));
    return {object, 0, expr.type};
  }
  if (expr.kind != Expr::Index && expr.kind != Expr::Member)
    return {&temporaries.emplace_back(evaluate(expr)), 0, expr.type};
  Reference whole = locate(expr[0]);
  uint64_t extent = whole.type->extent ? whole.type->extent : elementCount;
  whole.offset += expr.kind == Expr::Member
                      ? expr.offsets[0]
                      : checkedIndex(expr[1], extent) * expr.type->scalars;
  whole.type = expr.type;
  return whole;
}

Number Evaluator::combine(const Expr &at, const Type &type, Number a,
                          Number b) {
  std::optional<Number> result = apply(at.op, type, a, b);
  if (!result)
    fault(at.location);
  return *result;
}

Evaluator::Numbers Evaluator::evaluate(const Expr &expr) {
  switch (expr.kind) {
  case Expr::Constant:
    return {expr.value};
  case Expr::Unary:
    return {combine(expr, *expr[0].type, scalar(expr[0]), {})};
  case Expr::Binary: {
    Number first = scalar(expr[0]);
    if (expr.op == (first.isTrue() ? Op::Or : Op::And))
      return {Number{first.isTrue() ? 1 : 0}};
    return {combine(expr, *expr[0].type, first, scalar(expr[1]))};
  }
  case Expr::Conditional:
    return evaluate(expr[scalar(expr[0]).isTrue() ? 1 : 2]);
  case Expr::Comma:
    evaluate(expr[0]);
    return evaluate(expr[1]);
  case Expr::Cast: {
    Numbers operand = evaluate(expr[0]);
    if (!expr.type->isScalar())
      return {};
    return {convert(operand[0], *expr[0].type, *expr.type)};
  }
  case Expr::Assign:
    return assign(expr);
  case Expr::Call:
    return call(expr);
  case Expr::BuiltinCall:
    return {builtin(expr)};
  default:
    return read(locate(expr));
  }
}

Evaluator::Numbers Evaluator::assign(const Expr &expr) {
  Reference target = locate(expr[0]);
  Numbers value = evaluate(expr[1]);
  Numbers old = read(target);
  if (const Type *wide = expr.operationType)
    value[0] = convert(
        combine(expr, *wide, convert(old[0], *expr.type, *wide), value[0]),
        *wide, *expr.type);
  write(target, value);
  return expr.yieldsOldValue ? old : value;
}

Evaluator::Numbers Evaluator::call(const Expr &expr) {
  const std::vector<Variable *> &parameters = expr.function->parameters;
  std::vector<Reference> arrays(parameters.size());
  std::vector<Numbers> values(parameters.size());
  for (size_t i = 0; i < parameters.size(); ++i) {
    if (parameters[i]->kind == Variable::Reference)
      arrays[i] = locate(expr[i]);
    else
      values[i] = evaluate(expr[i]);
  }
  for (size_t i = 0; i < parameters.size(); ++i) {
    references[parameters[i]] = arrays[i];
    storage[parameters[i]] = values[i];
  }
  return execute(*expr.function->body) == Flow::Return
             ? returned
             : Numbers(expr.type->scalars);
}

void Evaluator::append(const Expr &expr) {
  if (op.form == Form::Record)
    return onEmit(0);
  Number given = expr.is(Builtin::Marshal)
                     ? scalar(expr[0])
                     : Number{checkedIndex(expr[0], elementCount)};
  if (appended++ >= elementCount)
    fault(expr.location);
  if (expr.is(Builtin::Marshal))
    storage[op.outputs[0]].push_back(given);
  else
    onEmit(given.integer);
}

void Evaluator::observe(const Expr &expr) {
  uint64_t element = locate(expr[0]).offset;
  auto reals = [&](size_t operand, std::vector<double> usual = {}) {
    if (operand >= expr.operands.size())
      return usual;
    std::vector<double> all;
    for (Number each : evaluate(expr[operand]))
      all.push_back(
          convert(each, expr[operand].type->innermost(), *doubleType()).real);
    return all;
  };
  std::vector<double> values = reals(1);
  double weight = reals(2, {1})[0];
  std::vector<double> label = reals(3);
  size_t feature = expr[0].root()->index;
  int64_t at =
      recordCounter ? storage[recordCounter][0].integer : record.value_or(0);
  for (size_t i = 0; i < values.size(); ++i) {
    Tally &tally = tallies[feature][element + i];
    tally.observe(features[feature], at, values[i], weight);
    for (size_t later = i + 1; later < values.size(); ++later)
      tally.covary(at, later - i, values[i], values[later], weight);
    if (!label.empty())
      tally.locate(at, values[i], weight, label);
  }
}

Number Evaluator::builtin(const Expr &expr) {
  if (expr.is(Builtin::Emit) || expr.is(Builtin::Marshal)) {
    append(expr);
    return {};
  }
  if (expr.is(Builtin::Observe)) {
    observe(expr);
    return {};
  }
  Numbers in;
  for (const Expr *operand : expr.operands)
    in.push_back(scalar(*operand));
  switch (expr.builtin) {
  case Builtin::Math:
    return applyMath(expr.name, *expr[0].type, in);
  case Builtin::Range:
    features[expr.variable->index].lo = in[0].real;
    features[expr.variable->index].hi = in[1].real;
    return {};
  case Builtin::Random: {
    uint64_t bits = op.randomKey();
    for (int64_t part : {input.step, int64_t(input.rank), draws++, index})
      bits = keyedHash(bits, part);
    return {0, double(bits >> 12) * 0x1p-52};
  }
  case Builtin::Hash:
    return {int64_t(keyedHash(in[0].integer, in[1].integer))};
  case Builtin::Step:
    return {input.step};
  case Builtin::Rank:
    return {input.rank};
  default:
    return {expr.is(Builtin::Index) ? index : elementCount};
  }
}

} // namespace ds
