#include "compiler/frontend/Sema.h"

#include "abi/Image.h"
#include "compiler/frontend/Limits.h"
#include "runtime/support/Text.h"

#include <algorithm>

namespace ds {
namespace {

bool isInvalid(const Expr *expr) { return expr->type->kind == Type::Invalid; }
std::string typeOf(const Expr *expr) { return quote(expr->type->spelling()); }

bool narrows(const Expr &value, const Type &to) {
  const Type &from = *value.type;
  if (to.isBool || widens(from.scalar, to.scalar))
    return false;
  if (value.kind == Expr::Constant) {
    Number back = convert(convert(value.value, from, to), to, from);
    return to.isInteger() && (back.integer != value.value.integer ||
                              back.real != value.value.real);
  }
  if (from.isFloat() || to.isFloat())
    return from.isFloat();
  // Small integers are promoted to int by any arithmetic, through no fault of
  // the author's.
  return to.bits() < from.bits() && (from.bits() == 64 || value.root());
}

} // namespace

std::string whyReadOnly(const Variable &variable) {
  std::string name = quote(variable.name);
  switch (variable.kind) {
  case Variable::Input:
  case Variable::Attribute:
    return "the input " + name + " is read-only; declare it in 'output' too, " +
           "and assign 'output." + std::string(variable.name) + "'";
  case Variable::Feature:
  case Variable::Statistic:
  case Variable::History:
    return "a feature is changed only by observe()";
  case Variable::Request:
    return name + " is read-only";
  default:
    return variable.isConst ? name + " is const" : "";
  }
}

const Expr *Sema::make(Expr expr) {
  for (const Expr *operand : expr.operands) {
    if (isInvalid(operand))
      return operand;
    expr.depth = std::max(expr.depth, operand->depth + 1);
  }
  if (expr.depth > limits::depth) {
    diagnostics.fatal(expr.location,
                      "this expression is deeper than the limit of " +
                          plural(limits::depth, "level") + "; split it");
    return invalid();
  }
  if (std::optional<Number> value = evaluateConstant(expr)) {
    expr = {Expr::Constant, expr.type, expr.location};
    expr.value = *value;
  }
  return &op.exprs.emplace_back(std::move(expr));
}

const Expr *Sema::error(Location location, const std::string &message) {
  diagnostics.error(location, message);
  return invalid();
}

void Sema::restrict(Location location, uint8_t bodies, std::string message) {
  if (function)
    function->uses.push_back({location, bodies, std::move(message)});
}

const Type *Sema::arrayOf(Location location, const Type *element,
                          uint64_t extent) {
  if (element->kind == Type::Invalid)
    return element;
  std::string problem;
  if (element->kind == Type::Void || element->scalars == 0)
    problem = "an array cannot hold " + quote(element->spelling());
  else if (extent > limits::scalars / element->scalars)
    problem = "this array is larger than the limit of " +
              plural(limits::scalars, "scalar");
  else if (element->depth >= limits::nesting)
    problem = "this type is nested deeper than the limit of " +
              std::to_string(limits::nesting);
  if (!problem.empty())
    return error(location, problem)->type;
  return &op.types.emplace_back(Type{.kind = Type::Array,
                                     .element = element,
                                     .extent = extent,
                                     .scalars = extent * element->scalars,
                                     .sizeBytes = extent * element->sizeBytes,
                                     .alignment = element->alignment,
                                     .depth = element->depth + 1});
}

Variable &Sema::newVariable(Variable::Kind kind, std::string_view name,
                            Location location, const Type *type) {
  return op.variables.emplace_back(Variable{kind, name, location, type});
}

bool Sema::requireScalar(const Expr *operand) {
  const Type &type = *operand->type;
  if (type.isScalar() || isInvalid(operand))
    return type.isScalar();
  std::string hint;
  if (type.kind == Type::Array)
    hint = "; pick an element with [ ]";
  else if (type.kind == Type::Feature)
    hint = "; read one of its statistics, as in 'name.mean'";
  error(operand->location, "expected a number, not " + typeOf(operand) + hint);
  return false;
}

const Expr *Sema::constant(Location location, const Type *type, Number value) {
  return make({.kind = Expr::Constant,
               .type = type,
               .location = location,
               .value = value});
}

const Expr *Sema::name(Location location, Variable &variable) {
  variable.isUsed = true;
  if (variable.kind == Variable::Input || variable.kind == Variable::Output ||
      variable.kind == Variable::Attribute)
    restrict(location, DataBodies,
             "'input' and 'output' exist only in a 'record' or 'block' body");
  return make({.kind = Expr::Name,
               .type = variable.type,
               .location = location,
               .variable = &variable});
}

const Expr *Sema::index(Location location, const Expr *array,
                        const Expr *position) {
  if (isInvalid(array) || !requireScalar(position))
    return invalid();
  if (array->type->kind != Type::Array)
    return error(location,
                 "only an array can be indexed, and this is " + typeOf(array));
  if (!position->type->isInteger())
    return error(position->location, "an index must be an integer, not " +
                                         typeOf(position) +
                                         "; convert it with (long)");
  position = cast(position->location, position, longType());
  uint64_t extent = array->type->extent;
  if (position->kind == Expr::Constant && extent != 0 &&
      uint64_t(position->value.integer) >= extent &&
      !(array->kind == Expr::Name &&
        array->variable->kind == Variable::Reference))
    diagnostics.warning(position->location,
                        "index " + std::to_string(position->value.integer) +
                            " is outside " + typeOf(array) +
                            ", and will fault if it is reached");
  return make({Expr::Index, array->type->element, location, {array, position}});
}

const Expr *Sema::member(Location location, const Expr *object,
                         std::string_view name) {
  if (isInvalid(object))
    return object;
  if (object->type->kind == Type::Feature)
    return statistic(location, object, name);
  if (object->type->kind != Type::Struct)
    return error(location, typeOf(object) + " has no members");
  const std::vector<Type::Member> &members = object->type->members;
  auto found = std::ranges::find(members, name, &Type::Member::name);
  // Each is a value of its own, which the driver finds by name.
  if (found != members.end() && object->kind == Expr::Name &&
      object->variable->kind == Variable::Request)
    return this->name(location, newVariable(Variable::Request,
                                            op.names.emplace_back(
                                                "request." + std::string(name)),
                                            location, found->type));
  if (found != members.end())
    return make({.kind = Expr::Member,
                 .type = found->type,
                 .location = location,
                 .operands = {object},
                 .name = name,
                 .offsets = {found->offset}});
  std::vector<std::string> names;
  for (const Type::Member &other : members)
    names.emplace_back(other.name);
  return error(location, typeOf(object) + " has no member " + quote(name) +
                             didYouMean(name, names));
}

const Expr *Sema::unary(Location location, Op op, const Expr *operand) {
  if (!requireScalar(operand))
    return invalid();
  if (op == Op::Not)
    return make({Expr::Unary, intType(), location, {operand}, op});
  if (op == Op::Complement && operand->type->isFloat())
    return error(location, "'~' needs an integer, not " + typeOf(operand));
  const Type *type = promoted(operand->type);
  if (op == Op::None)
    return make({Expr::Cast, type, location, {operand}});
  return make(
      {Expr::Unary, type, location, {cast(location, operand, type)}, op});
}

const Type *Sema::operationType(Location location, Op op, const Expr *a,
                                const Expr *b) {
  bool firstIsScalar = requireScalar(a);
  if (!requireScalar(b) || !firstIsScalar)
    return invalidType();
  const Type *type = commonType(a->type, b->type);
  if (op >= Op::Remainder && op <= Op::BitXor && type->isFloat()) {
    std::string hint;
    if (op == Op::Remainder || op == Op::BitXor)
      hint = op == Op::BitXor ? "; for a power, use pow()" : "; use fmod()";
    return error(location, quote(spellingOf(op)) + " needs integers, not " +
                               quote(type->spelling()) + hint)
        ->type;
  }
  if ((op == Op::Divide || op == Op::Remainder) && type->isInteger() &&
      b->kind == Expr::Constant && !b->value.isTrue())
    diagnostics.warning(location,
                        "this division by zero will fault if it is reached");
  return op == Op::ShiftLeft || op == Op::ShiftRight ? promoted(a->type) : type;
}

const Expr *Sema::binary(Location location, Op op, const Expr *a,
                         const Expr *b) {
  if (op == Op::And || op == Op::Or)
    return make(
        {Expr::Binary, intType(), location, {condition(a), condition(b)}, op});
  const Type *type = operationType(location, op, a, b);
  if (type->kind == Type::Invalid)
    return invalid();
  auto isOrdering = [](Op which) {
    return which >= Op::Less && which <= Op::GreaterEqual;
  };
  if (isOrdering(op) && a->kind == Expr::Binary && isOrdering(a->op) &&
      !a->isParenthesized)
    diagnostics.warning(location, "'a < b < c' compares 0 or 1 with c; write "
                                  "'a < b && b < c'");
  return make({Expr::Binary,
               isComparison(op) ? intType() : type,
               location,
               {cast(a->location, a, type), cast(b->location, b, type)},
               op});
}

const Expr *Sema::conditional(Location location, const Expr *test,
                              const Expr *a, const Expr *b) {
  test = condition(test);
  if (a->type == b->type &&
      (a->type->kind == Type::Struct || a->type->kind == Type::Void))
    return make({Expr::Conditional, a->type, location, {test, a, b}});
  if (!requireScalar(a) || !requireScalar(b))
    return invalid();
  const Type *type = commonType(a->type, b->type);
  return make({Expr::Conditional,
               type,
               location,
               {test, cast(a->location, a, type), cast(b->location, b, type)}});
}

const Expr *Sema::comma(Location location, const Expr *a, const Expr *b) {
  if ((b->type->kind == Type::Array || b->type->kind == Type::Feature) &&
      !requireScalar(b))
    return invalid();
  return make({Expr::Comma, b->type, location, {a, b}});
}

bool Sema::requireAssignable(const Expr *target) {
  if (isInvalid(target))
    return false;
  const Expr *base = target;
  while (base->kind == Expr::Index || base->kind == Expr::Member)
    base = base->operands[0];
  std::string problem;
  if (base->kind == Expr::Constant)
    problem = "a constant cannot be assigned";
  else if (base->kind != Expr::Name)
    problem = "only a variable, or a part of one, can be assigned";
  else if (target->type->kind == Type::Array)
    problem = "an array cannot be assigned whole; assign each element";
  else
    problem = whyReadOnly(*base->variable);
  if (!problem.empty()) {
    error(target->location, problem);
    return false;
  }
  Variable &variable = *base->variable;
  ++variable.writes;
  if (variable.kind == Variable::Param)
    restrict(target->location, SpecializeBody,
             "the param " + quote(variable.name) +
                 " can be assigned only in 'specialize'");
  return true;
}

const Expr *Sema::assign(Location location, Op op, const Expr *target,
                         const Expr *value, bool yieldsOldValue) {
  if (!requireAssignable(target))
    return invalid();
  Expr result{Expr::Assign, target->type, location, {target}, op};
  result.yieldsOldValue = yieldsOldValue;
  if (op == Op::None) {
    result.operands.push_back(convertTo(value, target->type));
  } else {
    result.operationType = operationType(location, op, target, value);
    result.operands.push_back(
        cast(value->location, value, result.operationType));
  }
  return make(std::move(result));
}

const Expr *Sema::cast(Location location, const Expr *value, const Type *type) {
  if (type->kind == Type::Invalid)
    return invalid();
  if (type == value->type)
    return value;
  if (type->kind != Type::Void && !type->isScalar())
    return isInvalid(value)
               ? value
               : error(location, typeOf(value) + " cannot be converted to " +
                                     quote(type->spelling()));
  if (type->isScalar() && !requireScalar(value))
    return invalid();
  return make({Expr::Cast, type, location, {value}});
}

const Expr *Sema::convertTo(const Expr *value, const Type *type) {
  if (value->type->isScalar() && type->isScalar() && narrows(*value, *type))
    diagnostics.warning(value->location,
                        "converting " + typeOf(value) + " to " +
                            quote(type->spelling()) +
                            " can change the value; if that is meant, write (" +
                            type->spelling() + ")");
  return cast(value->location, value, type);
}

const Expr *Sema::condition(const Expr *test) {
  if (test->kind == Expr::Assign && test->op == Op::None &&
      !test->isParenthesized)
    diagnostics.warning(test->location,
                        "'=' in a condition assigns; write '==' to compare, or "
                        "add parentheses");
  return requireScalar(test) ? test : invalid();
}

const Expr *Sema::arrayArgument(const Expr *argument,
                                const Variable &parameter) {
  const Type &given = *argument->type;
  const Type &wanted = *parameter.type;
  if (isInvalid(argument))
    return argument;
  const Variable *root = argument->root();
  if (given.kind != Type::Array || !sameType(given.element, wanted.element) ||
      (given.extent != 0 && given.extent < wanted.extent))
    return error(argument->location, "expected " + quote(wanted.spelling()) +
                                         ", not " + typeOf(argument));
  if (given.extent == 0 && root->kind != Variable::Reference)
    return error(argument->location,
                 "a whole field cannot be passed; pass one record of it");
  return argument;
}

const Expr *Sema::call(Location location, Function &callee, Exprs arguments) {
  size_t count = callee.parameters.size();
  if (!requireArguments(location, callee.name, arguments, count, count))
    return invalid();
  for (size_t i = 0; i < count; ++i) {
    const Variable &parameter = *callee.parameters[i];
    arguments[i] = parameter.kind == Variable::Reference
                       ? arrayArgument(arguments[i], parameter)
                       : convertTo(arguments[i], parameter.type);
  }
  return make({.kind = Expr::Call,
               .type = callee.result,
               .location = location,
               .operands = std::move(arguments),
               .name = callee.name,
               .function = &callee});
}

bool Sema::requireArguments(Location location, std::string_view name,
                            const Exprs &arguments, size_t least, size_t most) {
  if (arguments.size() >= least && arguments.size() <= most)
    return std::ranges::none_of(arguments, isInvalid);
  error(location, quote(name) + " takes " +
                      (least == most ? "" : std::to_string(least) + " or ") +
                      plural(most, "argument") + ", not " +
                      std::to_string(arguments.size()));
  return false;
}

} // namespace ds
