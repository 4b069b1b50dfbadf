// The names that every operator can use without declaring them.
#include "abi/MathLibrary.h"
#include "compiler/frontend/Limits.h"
#include "compiler/frontend/Sema.h"
#include "runtime/model/Grid.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <cfloat>
#include <cmath>

namespace ds {
namespace {

using enum ScalarType;

struct NamedConstant {
  std::string_view name;
  ScalarType type;
  Number value;
};

constexpr NamedConstant constants[] = {
    {"true", I32, {1}},
    {"false", I32, {0}},
    {"CHAR_BIT", I32, {8}},
    {"CHAR_MIN", I32, {INT8_MIN}},
    {"CHAR_MAX", I32, {INT8_MAX}},
    {"UCHAR_MAX", I32, {UINT8_MAX}},
    {"SHRT_MIN", I32, {INT16_MIN}},
    {"SHRT_MAX", I32, {INT16_MAX}},
    {"USHRT_MAX", I32, {UINT16_MAX}},
    {"INT_MIN", I32, {INT32_MIN}},
    {"INT_MAX", I32, {INT32_MAX}},
    {"UINT_MAX", U32, {UINT32_MAX}},
    {"LONG_MIN", I64, {INT64_MIN}},
    {"LONG_MAX", I64, {INT64_MAX}},
    {"ULONG_MAX", U64, {-1}},
    {"LLONG_MIN", I64, {INT64_MIN}},
    {"LLONG_MAX", I64, {INT64_MAX}},
    {"ULLONG_MAX", U64, {-1}},
    {"SIZE_MAX", U64, {-1}},
    {"INT8_MIN", I32, {INT8_MIN}},
    {"INT8_MAX", I32, {INT8_MAX}},
    {"UINT8_MAX", I32, {UINT8_MAX}},
    {"INT16_MIN", I32, {INT16_MIN}},
    {"INT16_MAX", I32, {INT16_MAX}},
    {"UINT16_MAX", I32, {UINT16_MAX}},
    {"INT32_MIN", I32, {INT32_MIN}},
    {"INT32_MAX", I32, {INT32_MAX}},
    {"UINT32_MAX", U32, {UINT32_MAX}},
    {"INT64_MIN", I64, {INT64_MIN}},
    {"INT64_MAX", I64, {INT64_MAX}},
    {"UINT64_MAX", U64, {-1}},
    {"FLT_MIN", F32, {0, FLT_MIN}},
    {"FLT_MAX", F32, {0, FLT_MAX}},
    {"FLT_EPSILON", F32, {0, FLT_EPSILON}},
    {"DBL_MIN", F64, {0, DBL_MIN}},
    {"DBL_MAX", F64, {0, DBL_MAX}},
    {"DBL_EPSILON", F64, {0, DBL_EPSILON}},
    {"FLT_TRUE_MIN", F32, {0, FLT_TRUE_MIN}},
    {"DBL_TRUE_MIN", F64, {0, DBL_TRUE_MIN}},
    {"FLT_DIG", I32, {FLT_DIG}},
    {"DBL_DIG", I32, {DBL_DIG}},
    {"FLT_MANT_DIG", I32, {FLT_MANT_DIG}},
    {"DBL_MANT_DIG", I32, {DBL_MANT_DIG}},
    {"SCHAR_MIN", I32, {INT8_MIN}},
    {"SCHAR_MAX", I32, {INT8_MAX}},
    {"INTMAX_MIN", I64, {INT64_MIN}},
    {"INTMAX_MAX", I64, {INT64_MAX}},
    {"UINTMAX_MAX", U64, {-1}},
    {"INFINITY", F32, {0, HUGE_VAL}},
    {"NAN", F32, {0, std::numeric_limits<double>::quiet_NaN()}},
    {"HUGE_VAL", F64, {0, HUGE_VAL}},
    {"HUGE_VALF", F32, {0, HUGE_VAL}},
    {"M_E", F64, {0, M_E}},
    {"M_LOG2E", F64, {0, M_LOG2E}},
    {"M_LOG10E", F64, {0, M_LOG10E}},
    {"M_LN2", F64, {0, M_LN2}},
    {"M_LN10", F64, {0, M_LN10}},
    {"M_PI", F64, {0, M_PI}},
    {"M_PI_2", F64, {0, M_PI_2}},
    {"M_PI_4", F64, {0, M_PI_4}},
    {"M_1_PI", F64, {0, M_1_PI}},
    {"M_2_PI", F64, {0, M_2_PI}},
    {"M_2_SQRTPI", F64, {0, M_2_SQRTPI}},
    {"M_SQRT2", F64, {0, M_SQRT2}},
    {"M_SQRT1_2", F64, {0, M_SQRT1_2}}};

/// How a name in <math.h> maps to one of the functions that back ends know.
struct MathSignature {
  std::string_view base;
  size_t arity = 1;
  const Type *argument = nullptr; ///< Null: float or double, as it is given.
  const Type *result = nullptr;   ///< Null: as the argument.
};

const std::map<std::string, MathSignature, std::less<>> &mathSignatures() {
  static const auto signatures = [] {
    std::map<std::string, MathSignature, std::less<>> all;
    auto add = [&](std::string_view name, std::string_view base, size_t arity,
                   const Type *result = nullptr) {
      all[std::string(name)] = {base, arity, doubleType(), result};
      all[std::string(name) + "f"] = {base, arity, scalarType(F32), result};
    };
    for (const MathFunction &function : mathFunctions())
      add(function.name, function.name, function.arity);
    for (const char *name :
         {"sqrt", "fabs", "floor", "ceil", "trunc", "round", "rint"})
      add(name, name, 1);
    for (const char *name : {"fmin", "fmax", "fdim", "copysign"})
      add(name, name, 2);
    add("fma", "fma", 3);
    add("nearbyint", "rint", 1);
    add("scalbn", "ldexp", 2);
    add("ilogb", "logb", 1, intType());
    add("lround", "round", 1, longType());
    add("llround", "round", 1, longType());
    add("lrint", "rint", 1, longType());
    add("llrint", "rint", 1, longType());
    for (const char *name :
         {"isnan", "isinf", "isfinite", "isnormal", "signbit"})
      all[name] = {name, 1, nullptr, intType()};
    all["abs"] = {"abs", 1, intType()};
    all["labs"] = all["llabs"] = {"abs", 1, longType()};
    return all;
  }();
  return signatures;
}

constexpr std::string_view ownFunctions[] = {
    "emit",     "FFMarshalArrayElement",
    "observe",  "quantile",
    "signal",   "random",
    "hash",     "neighbor",
    "previous", "first"};
constexpr std::string_view ownValues[] = {
    "step",  "rank",   "index",     "element_count", "request",
    "input", "output", "in_flight", "free_bytes"};

} // namespace

std::vector<std::string> Sema::builtinNames() {
  std::vector<std::string> names(std::begin(ownValues), std::end(ownValues));
  names.insert(names.end(), std::begin(ownFunctions), std::end(ownFunctions));
  for (const NamedConstant &constant : constants)
    names.emplace_back(constant.name);
  for (const auto &[name, signature] : mathSignatures())
    names.push_back(name);
  return names;
}

bool Sema::isBuiltinFunction(std::string_view name) {
  return mathSignatures().contains(name) ||
         std::ranges::count(ownFunctions, name) > 0;
}

const Expr *Sema::builtin(Location location, Builtin which,
                          std::string_view name, const Type *type,
                          Exprs operands) {
  return make({.kind = Expr::BuiltinCall,
               .type = type,
               .location = location,
               .operands = std::move(operands),
               .builtin = which,
               .name = name});
}

const Expr *Sema::requestValue(Location location, std::string_view name) {
  restrict(location, ScheduleBody,
           quote(name) + " exists only in a 'schedule' body");
  const Type *type = longType();
  if (name == "request")
    type =
        &op.types.emplace_back(Type{.kind = Type::Struct,
                                    .name = "request",
                                    .members = {{"rank", intType(), 0},
                                                {"step", longType(), 1},
                                                {"bytes", longType(), 2},
                                                {"age", doubleType(), 3},
                                                {"in_compute", boolType(), 4}},
                                    .scalars = 5});
  return this->name(location,
                    newVariable(Variable::Request, name, location, type));
}

const Expr *Sema::builtinValue(Location location, std::string_view name) {
  auto value = [&](Builtin which, const Type *type, uint8_t bodies,
                   const char *where) {
    restrict(location, bodies, quote(name) + " exists only in " + where);
    return builtin(location, which, name, type);
  };
  if (name == "step")
    return value(Builtin::Step, longType(), AnyBody & ~RangeBody, "a body");
  if (name == "rank")
    return value(Builtin::Rank, intType(), AnyBody & ~RangeBody, "a body");
  if (name == "index")
    return value(Builtin::Index, longType(), RecordBody, "a 'record' body");
  if (name == "element_count")
    return value(Builtin::ElementCount, longType(), BlockBody,
                 "a 'block' body");
  if (name == "request" || name == "in_flight" || name == "free_bytes")
    return requestValue(location, name);
  const auto *found = std::ranges::find(constants, name, &NamedConstant::name);
  if (found == std::end(constants))
    return nullptr;
  return constant(location, scalarType(found->type), found->value);
}

const Expr *Sema::mathCall(Location location, std::string_view name,
                           const Exprs &arguments) {
  const MathSignature &signature = mathSignatures().find(name)->second;
  if (!requireArguments(location, name, arguments, signature.arity,
                        signature.arity))
    return invalid();
  if (signature.base == "abs" && arguments[0]->type->isFloat())
    diagnostics.warning(location, quote(name) + " drops the fraction; for " +
                                      "floating-point numbers, use fabs()");
  const Type *declared = signature.argument;
  if (!declared)
    declared = arguments[0]->type == scalarType(F32) ? arguments[0]->type
                                                     : doubleType();
  const MathFunction *library = findMathFunction(signature.base);
  const Type *computed = library && !library->f32 ? doubleType() : declared;

  Exprs operands;
  for (const Expr *argument : arguments) {
    bool isExponent = signature.base == "ldexp" && !operands.empty();
    argument =
        cast(argument->location, argument, isExponent ? intType() : declared);
    operands.push_back(cast(argument->location, argument, computed));
  }
  const Expr *result =
      builtin(location, Builtin::Math, signature.base,
              signature.argument ? computed : intType(), std::move(operands));
  return cast(location, result, signature.result ? signature.result : declared);
}

// observe(feature, value, weight, label)
const Expr *Sema::observeCall(Location location, Exprs arguments) {
  if (!requireArguments(location, "observe", arguments, 2, 4))
    return invalid();
  const Type &target = *arguments[0]->type;
  if (target.innermost().kind != Type::Feature)
    return error(arguments[0]->location,
                 "'observe' takes a feature first, not " +
                     quote(target.spelling()));
  Variable &variable = *arguments[0]->root();
  Feature &feature = op.features[variable.index].empty;
  auto isVector = [](const Type &type) {
    return type.shape().size() == 1 && type.extent > 0 &&
           type.extent <= maxObservedComponents;
  };
  std::string most = plural(maxObservedComponents, "number");
  bool isWhole = target.kind == Type::Array;
  if (const Type &given = *arguments[1]->type;
      isWhole &&
      !(isVector(*variable.type) && isVector(given) &&
        given.innermost().isScalar() && given.extent == target.extent))
    return error(arguments[0]->location,
                 quote(variable.name) +
                     " is an array of features; pick one with [ ], or give it "
                     "a vector of its own length, of at most " +
                     most);
  uint32_t labelLength = arguments.size() == 4;
  if (const Type &label = *arguments.back()->type;
      labelLength > 0 && label.kind == Type::Array) {
    if (!isVector(label) || !label.innermost().isScalar())
      return error(arguments[3]->location,
                   "a label is a number, or a vector of at most " + most);
    labelLength = label.extent;
  }
  if (feature.kind == FeatureKind::Histogram && (isWhole || labelLength > 0))
    return error(location, "a histogram takes one number, and no label");
  if (variable.distance > 0)
    return error(arguments[0]->location,
                 "an earlier step's feature can only be read");
  if (variable.writes++ > 0 &&
      (feature.isVector != isWhole || feature.labelLength != labelLength))
    return error(location, quote(variable.name) +
                               " has been observed in another way; give it a "
                               "vector every time or never, and labels of one "
                               "length");
  feature.isVector = isWhole;
  feature.labelLength = labelLength;
  // A weight of 1 may only be there to make way for the label.
  std::optional<Number> filler =
      labelLength > 0 && arguments[2]->type->isInteger()
          ? evaluateConstant(*arguments[2])
          : std::nullopt;
  feature.weighted |= arguments.size() > 2 && !(filler && filler->integer == 1);
  for (size_t i = 1; i < arguments.size(); ++i)
    if (arguments[i]->type->kind != Type::Array || i == 2 ||
        (i == 1 && !isWhole))
      arguments[i] = cast(arguments[i]->location, arguments[i], doubleType());
  restrict(location, DataBodies,
           "observe() works only in a 'record' or 'block' body");
  return builtin(location, Builtin::Observe, "observe", voidType(), arguments);
}

const Expr *Sema::featureCall(Location location, std::string_view name,
                              Exprs arguments) {
  if (name == "observe")
    return observeCall(location, std::move(arguments));
  if (!requireArguments(location, name, arguments, 2, 2))
    return invalid();
  if (arguments[0]->type->kind != Type::Feature)
    return error(arguments[0]->location,
                 quote(name) + " takes a feature first, not " +
                     quote(arguments[0]->type->spelling()));
  const Variable &variable = *arguments[0]->root();
  const Feature &feature = op.features[variable.index].empty;
  arguments[1] = cast(arguments[1]->location, arguments[1], doubleType());
  if (feature.kind != FeatureKind::Quantiles)
    return error(arguments[0]->location,
                 "quantile() needs a feature declared as 'quantiles'");
  if (variable.distance > 0)
    return earlierQuantile(location, arguments[0], arguments[1]);
  restrict(location, SpecializeBody,
           "features can be read only in 'specialize', once they are merged");
  return builtin(location, Builtin::Quantile, name, doubleType(), arguments);
}

const Expr *Sema::emitCall(Location location, std::string_view name,
                           const Exprs &arguments) {
  bool marshals = name != "emit";
  if (marshals != (op.form == Form::Sample) || op.form == Form::Filter)
    return error(location,
                 marshals ? "FFMarshalArrayElement() works only in a 'sample' "
                            "body; elsewhere, use emit()"
                          : "emit() works only in a 'record' or 'block' body");
  restrict(location, DataBodies,
           std::string(name) + "() works only in the body that reads records");
  if (op.form == Form::Record)
    return arguments.empty()
               ? builtin(location, Builtin::Emit, name, voidType())
               : error(location,
                       "in a 'record' body, emit() takes no argument");
  if (!requireArguments(location, name, arguments, 1, 1) ||
      !requireScalar(arguments[0]))
    return invalid();
  if (!arguments[0]->type->isInteger())
    return error(arguments[0]->location, "an index must be an integer");
  const Expr *position = cast(location, arguments[0], longType());
  if (!marshals)
    return builtin(location, Builtin::Emit, name, voidType(), {position});
  if (op.inputs.empty() || op.outputs.empty() ||
      op.outputs[0]->type->kind != Type::Array)
    return error(location, "FFMarshalArrayElement() must be written in or "
                           "after the 'sample' body");
  ++op.outputs[0]->writes;
  const Expr *element =
      index(location, this->name(location, *op.inputs[0]), position);
  return builtin(location, Builtin::Marshal, name, voidType(),
                 {cast(location, element, op.outputs[0]->type->element)});
}

/// With each loop's counter as the constant that it is in this trip.
const Expr *Sema::atTrip(const Expr *expr) {
  if (auto trip = trips.find(expr->variable);
      trip != trips.end() && expr->kind == Expr::Name) {
    trip->second.isInOffset = true;
    return constant(expr->location, expr->type, {trip->second.value});
  }
  Expr copy = *expr;
  for (const Expr *&operand : copy.operands)
    operand = atTrip(operand);
  if (copy.operands == expr->operands)
    return expr;
  const Expr *made = make(std::move(copy));
  std::optional<Number> value =
      made->type->isScalar() ? evaluateConstant(*made) : std::nullopt;
  return value ? constant(made->location, made->type, *value) : made;
}

const Variable *Sema::plainInput(const Expr &expr) const {
  const Expr *root = &expr;
  while (root->kind == Expr::Index)
    root = root->operands[0];
  return root->kind == Expr::Name && root->variable->kind == Variable::Input &&
                 !root->variable->centre && !op.isFlat()
             ? root->variable
             : nullptr;
}

const Expr *Sema::derivedInput(Location location, const Expr &expr,
                               const std::string &label,
                               std::vector<int64_t> shift) {
  auto known = std::ranges::find(op.inputs, label, &Variable::name);
  if (known == op.inputs.end()) {
    const Variable *centre = plainInput(expr);
    Variable &made = newVariable(Variable::Input, op.names.emplace_back(label),
                                 location, centre->type);
    made.index = op.inputs.size();
    made.centre = centre;
    made.shift = std::move(shift);
    known = op.inputs.insert(known, &made);
  }
  return reindex(&expr, name(location, **known));
}

const Expr *Sema::firstCall(Location location, const Exprs &arguments) {
  if (!requireArguments(location, "first", arguments, 1, 1))
    return invalid();
  restrict(location, RecordBody, "first() works only in 'record'");
  const Variable *input = plainInput(*arguments[0]);
  if (!input)
    return error(arguments[0]->location, "first() takes a field of 'input'");
  return derivedInput(
      location, *arguments[0],
      "/(first " + op.name + "." + std::string(input->name) + ")", {});
}

// `neighbor(input.T[i], 0, 1)` becomes `input.N[i]`, where N is one more input:
// T as the driver reads it one cell further on.
const Expr *Sema::neighborCall(Location location, const Exprs &arguments) {
  if (!requireArguments(location, "neighbor", arguments, 2, 1 + maxDims))
    return invalid();
  const Variable *centre = plainInput(*arguments[0]);
  if (!centre)
    return error(arguments[0]->location,
                 "neighbor() takes a field of 'input' first, in a 'record' or "
                 "'block' body");
  std::vector<int64_t> shift;
  for (const Expr *argument : std::span(arguments).subspan(1)) {
    std::optional<Number> offset = evaluateConstant(*atTrip(argument));
    if (!offset || !argument->type->isInteger() ||
        offset->integer > limits::neighborDistance ||
        offset->integer < -limits::neighborDistance)
      return error(argument->location,
                   "an offset must be an integer constant, no further than " +
                       std::to_string(limits::neighborDistance) +
                       "; it may use the counter of a 'for' loop that has a "
                       "fixed count");
    shift.push_back(offset->integer);
  }
  std::string label = neighborName(std::string(centre->name), shift);
  return derivedInput(location, *arguments[0], label, std::move(shift));
}

const Expr *Sema::builtinCall(Location location, std::string_view name,
                              const Exprs &arguments) {
  if (name == "observe" || name == "quantile")
    return featureCall(location, name, arguments);
  if (name == "emit" || name == "FFMarshalArrayElement")
    return emitCall(location, name, arguments);
  if (name == "neighbor")
    return neighborCall(location, arguments);
  if (name == "first")
    return firstCall(location, arguments);
  if (name == "previous")
    return previousCall(location, arguments);
  if (name == "random") {
    restrict(location, DataBodies | SpecializeBody,
             "random() works only in 'record', 'block' and 'specialize'");
    return requireArguments(location, name, arguments, 0, 0)
               ? builtin(location, Builtin::Random, name, doubleType())
               : invalid();
  }
  if (name != "hash")
    return mathCall(location, name, arguments);
  if (!requireArguments(location, name, arguments, 2, 2))
    return invalid();
  Exprs operands;
  for (const Expr *argument : arguments)
    operands.push_back(
        argument->type->isFloat()
            ? error(argument->location, "hash() takes integers")
            : cast(argument->location, argument, scalarType(U64)));
  return builtin(location, Builtin::Hash, name, scalarType(U64), operands);
}

/// Applies the indices of `path` to `base`.
const Expr *Sema::reindex(const Expr *path, const Expr *base) {
  if (path->kind != Expr::Index)
    return base;
  return index(path->location, reindex(path->operands[0], base),
               path->operands[1]);
}

/// That of one statistic, over every element of a feature.
const Type *Sema::statisticType(Location location, const Feature &declared,
                                std::string_view name) {
  const Type *type = doubleType();
  if (uint64_t length = statisticLength(declared, name))
    type = arrayOf(location, type, length);
  for (size_t i = declared.shape.size(); i-- > 0;)
    type = arrayOf(location, type, declared.shape[i]);
  return type;
}

// `m[i].mean` becomes `mean[i]`, an element of an array that the driver fills.
const Expr *Sema::statistic(Location location, const Expr *feature,
                            std::string_view name) {
  const Variable &owner = *feature->root();
  const Feature &declared = op.features[owner.index].empty;
  std::vector<std::string_view> known = statisticNames(declared);
  if (std::ranges::count(known, name) == 0) {
    std::vector<std::string> names(known.begin(), known.end());
    std::string hint = didYouMean(name, names);
    if (name == "covariance")
      hint = "; for that, observe a whole vector, earlier in the source";
    else if (name == "argmin" || name == "argmax")
      hint = "; for that, give observe() a label, earlier in the source";
    return error(location,
                 quote(owner.name) + " has no statistic " + quote(name) +
                     (hint.empty() ? "; it has " + join(names) : hint));
  }
  if (owner.distance > 0)
    return earlierValue(location, feature, {declared.name, std::string(name)},
                        std::string(name),
                        statisticType(location, declared, name));
  restrict(location, SpecializeBody,
           "features can be read only in 'specialize', once they are merged");
  Variable *&values = statistics[{&owner, name}];
  if (!values) {
    values = &newVariable(Variable::Statistic, name, location,
                          statisticType(location, declared, name));
    values->feature = &owner;
  }
  return reindex(feature, this->name(location, *values));
}

} // namespace ds
