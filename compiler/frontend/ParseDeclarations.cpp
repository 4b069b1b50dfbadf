// Variables, their initializers, and functions.
#include "compiler/frontend/Limits.h"
#include "compiler/frontend/Parser.h"
#include "runtime/support/Text.h"

#include <algorithm>

namespace ds {
namespace {

bool isAggregate(const Type *type) {
  return type->kind == Type::Array || type->kind == Type::Struct;
}

/// The type and offset of an element or member; a scalar is its own only part.
std::pair<const Type *, uint64_t> partOf(const Type *type, uint64_t offset,
                                         uint64_t position) {
  if (type->kind == Type::Array)
    return {type->element, offset + position * type->element->scalars};
  if (type->kind == Type::Struct)
    return {type->members[position].type,
            offset + type->members[position].offset};
  return {type, offset};
}

bool sameSignature(const Function &a, const Function &b) {
  return a.result == b.result &&
         std::ranges::equal(a.parameters, b.parameters,
                            [](const Variable *x, const Variable *y) {
                              return x->kind == Variable::Reference &&
                                             y->kind == Variable::Reference
                                         ? sameType(x->type->element,
                                                    y->type->element)
                                         : x->type == y->type;
                            });
}

} // namespace

// declaration = specifiers (function | (variable ("," variable)*)? ";")
void Parser::parseDeclaration() {
  Specifiers specifiers = parseSpecifiers();
  if (accept(";"))
    return;
  do {
    Declarator declarator = parseDeclarator(specifiers.type);
    if (specifiers.isTypedef)
      declare(declarator.name, {.location = declarator.location,
                                .type = declarator.type,
                                .typeIsConst = specifiers.isConst});
    else if (peek().is("("))
      return parseFunction(declarator);
    else
      parseVariable(specifiers, declarator);
  } while (accept(","));
  expect(";");
}

// variable = declarator ("=" initializer)?
void Parser::parseVariable(const Specifiers &specifiers,
                           Declarator declarator) {
  Stmt *owner = scopes.back().owner;
  bool isGlobal = !owner || specifiers.isStatic;
  Variable &variable = sema.newVariable(Variable::Local, declarator.name,
                                        declarator.location, declarator.type);
  variable.isConst = specifiers.isConst;
  declare(variable.name, {variable.location, &variable});
  Expr initializer;
  if (accept("="))
    initializer = parseInitializer(variable);
  declarator.type = variable.type;

  bool isComplete = requireComplete(declarator);
  if (isComplete && isGlobal && !variable.isConst)
    diagnostics.error(variable.location,
                      "there are no writable globals; make " +
                          quote(variable.name) +
                          " a 'const', a 'param' to set it from outside, or a "
                          "'feature' to accumulate");
  if (isComplete && variable.isConst &&
      makeConstant(variable, initializer, isGlobal)) {
    variable.kind = Variable::Constant;
  } else if (isGlobal || !isComplete) {
    variable.type = invalidType();
  } else {
    owner->locals.push_back(&variable);
    if (initializer.kind == Expr::Initialize)
      append(sema.make(std::move(initializer)));
  }
}

bool Parser::makeConstant(Variable &variable, const Expr &initializer,
                          bool must) {
  for (const Expr *value : initializer.operands) {
    bool isConstant = value->kind == Expr::Constant ||
                      (value->kind == Expr::Name &&
                       value->variable->kind == Variable::Constant);
    if (!isConstant && must && value->kind != Expr::Invalid)
      diagnostics.error(value->location, "the initial value of " +
                                             quote(variable.name) +
                                             " must be a constant");
    if (!isConstant)
      return false;
  }
  for (const Expr *value : initializer.operands)
    globalScalars += value->type->isScalar() ? 0 : value->type->scalars;
  globalScalars += variable.type->scalars;
  if (!diagnostics.limit(variable.location, globalScalars,
                         limits::globalScalars, "scalar",
                         "params and constants hold more"))
    return false;
  variable.values.resize(variable.type->scalars);
  for (size_t i = 0; i < initializer.operands.size(); ++i) {
    Number *to = &variable.values[initializer.offsets[i]];
    if (initializer[i].kind == Expr::Constant)
      *to = initializer[i].value;
    else
      std::ranges::copy(initializer[i].variable->values, to);
  }
  return true;
}

// initializer = assignment | "{" (designator* "=")? initializer ("," ...)* "}"
Expr Parser::parseInitializer(Variable &variable) {
  Expr result{.kind = Expr::Initialize,
              .location = variable.location,
              .variable = &variable};
  const Type *type = variable.type;
  if (type->kind == Type::Array && accept("{")) {
    uint64_t extent = parseInitialList(result, type, 0, true);
    if (type->extent == 0)
      variable.type = sema.arrayOf(variable.location, type->element, extent);
  } else if (type->kind == Type::Array) {
    expected("'{' to start the array's elements");
  } else if (peek().is("{")) {
    parseInitialValue(result, type, 0);
  } else {
    result.operands = {sema.convertTo(parseAssignment(), type)};
    result.offsets = {0};
  }
  pendingValue = nullptr;
  result.type = variable.type;
  return result;
}

void Parser::parseInitialValue(Expr &into, const Type *type, uint64_t offset) {
  Nested nested(*this);
  if (!pendingValue && accept("{")) {
    parseInitialList(into, type, offset, true);
    return;
  }
  if (!pendingValue)
    pendingValue = parseAssignment();
  // Without braces, an aggregate takes as many values as it has room for.
  if (isAggregate(type) && !diagnostics.hasStopped() &&
      (type->kind == Type::Array || pendingValue->type != type)) {
    parseInitialList(into, type, offset, false);
    return;
  }
  into.operands.push_back(sema.convertTo(pendingValue, type));
  into.offsets.push_back(offset);
  pendingValue = nullptr;
}

// designator = "." name | "[" constant "]"
bool Parser::parseDesignator(const Type *type, uint64_t &position) {
  if (type->kind == Type::Struct && accept(".")) {
    auto found =
        std::ranges::find(type->members, peek().text, &Type::Member::name);
    if (found == type->members.end())
      expected("a member of " + quote(type->spelling()));
    else
      position = found - type->members.begin();
    take();
  } else if (type->kind == Type::Array && accept("[")) {
    position = parseIntegerConstant("an element's index").value_or(0);
    expect("]");
  } else {
    return false;
  }
  return true;
}

/// The rest of `.a[1].b = value`, after `.a`, which has `type` and `offset`.
void Parser::parseInnerDesignators(Expr &into, const Type *type,
                                   uint64_t offset) {
  for (uint64_t position = 0;
       parseDesignator(type, position) && !isPanicking;) {
    if (type->kind == Type::Array && position >= type->extent)
      return syntaxError("this index is outside " + quote(type->spelling()));
    std::tie(type, offset) = partOf(type, offset, position);
  }
  expect("=");
  // Anything else would have to clear values that were given before it.
  if (!type->isScalar())
    return syntaxError("nested designators must name one number; or nest "
                       "braces, as in '.a = { .b = {1, 2} }'");
  parseInitialValue(into, type, offset);
  if (peek().is(",") && !peek(1).is(".") && !peek(1).is("[") &&
      !peek(1).is("}"))
    syntaxError(
        "after nested designators, the next value needs a designator too");
}

/// Returns how many elements or members the list reaches.
uint64_t Parser::parseInitialList(Expr &into, const Type *type, uint64_t offset,
                                  bool isBraced) {
  uint64_t room = type->kind == Type::Struct ? type->members.size() : 1;
  if (type->kind == Type::Array || type->kind == Type::Invalid)
    room = type->extent ? type->extent : limits::scalars;
  uint64_t position = 0, reached = 0;
  std::set<uint64_t> given;
  while (pendingValue || (!atEnd() && !peek().is("}"))) {
    bool isDesignated = isBraced && parseDesignator(type, position);
    bool goesDeeper = isDesignated && (peek().is(".") || peek().is("["));
    if (isDesignated && !goesDeeper)
      expect("=");
    if (position >= room || (!given.insert(position).second && !goesDeeper)) {
      syntaxError(position >= room
                      ? "too many values for " + quote(type->spelling())
                      : "this part already has a value");
      break;
    }
    auto [partType, partOffset] = partOf(type, offset, position);
    if (goesDeeper)
      parseInnerDesignators(into, partType, partOffset);
    else
      parseInitialValue(into, partType, partOffset);
    reached = std::max(reached, ++position);
    if (!isBraced && (position == room || peek(1).is(".") || peek(1).is("[")))
      break;
    if (!accept(","))
      break;
  }
  if (isBraced)
    expect("}");
  return reached;
}

// parameters = "(" ("void" | specifiers declarator ("," ...)*)? ")"
std::vector<Variable *> Parser::parseParameters() {
  std::vector<Variable *> parameters;
  expect("(");
  if (peek(1).is(")"))
    accept("void");
  if (accept(")"))
    return parameters;
  do {
    Specifiers specifiers = parseSpecifiers();
    Declarator declarator =
        parseDeclarator(specifiers.type, false, &parameters);
    bool isArray = declarator.type->kind == Type::Array;
    Variable &parameter = sema.newVariable(
        isArray ? Variable::Reference : Variable::Local, declarator.name,
        declarator.location,
        isArray || requireComplete(declarator) ? declarator.type
                                               : invalidType());
    parameter.isConst = specifiers.isConst;
    parameter.isUsed = true;
    parameters.push_back(&parameter);
  } while (accept(","));
  expect(")");
  return parameters;
}

bool Parser::isDefinedBelow(std::string_view name) {
  if (!definedFunctions) {
    definedFunctions.emplace();
    std::string_view lastCalled;
    int depth = 0;
    for (size_t i = 1; i < tokens.size(); ++i) {
      if (depth == 0 && tokens[i].is("("))
        lastCalled = tokens[i - 1].text;
      if (depth == 0 && tokens[i].is("{") && tokens[i - 1].is(")"))
        definedFunctions->insert(lastCalled);
      depth += int(tokens[i].is("(") || tokens[i].is("{")) -
               int(tokens[i].is(")") || tokens[i].is("}"));
    }
  }
  return definedFunctions->contains(name);
}

// static-assert = "_Static_assert" "(" constant ("," string)? ")" ";"
bool Parser::parseStaticAssert() {
  Location at = peek().location;
  if (!accept("_Static_assert"))
    return false;
  expect("(");
  bool holds = parseIntegerConstant("an assertion") != 0;
  std::string message = "this assertion does not hold";
  if (accept(",") && peek().kind == Token::String)
    message += ": " + quote(take().text);
  expect(")");
  if (!holds && !isPanicking)
    diagnostics.error(at, message);
  expect(";");
  return true;
}

// function = declarator parameters (";" | compound)
void Parser::parseFunction(const Declarator &head) {
  if (scopes.size() > 1)
    return syntaxError("functions are declared at file level");
  if (head.type->kind == Type::Array)
    diagnostics.error(head.location,
                      "a function cannot return an array; return a struct");
  Function declared{head.name, head.location,
                    head.type->kind == Type::Array ? invalidType() : head.type,
                    parseParameters()};
  if (isPanicking)
    return;

  const Symbol *earlier = lookup(head.name);
  Function *function = earlier ? earlier->function : nullptr;
  bool defines = peek().is("{");
  // `double exp(double);` is C's way to use the library without its header.
  if (!earlier && !defines && Sema::isBuiltinFunction(head.name) &&
      !isDefinedBelow(head.name))
    return expect(";");
  if (function &&
      (!sameSignature(*function, declared) || (defines && function->body))) {
    diagnostics.error(head.location,
                      quote(head.name) +
                          (defines && function->body
                               ? " is already defined"
                               : " was declared with other types"));
    diagnostics.note(function->location, "the first declaration is here");
    function = &op.functions.emplace_back(declared);
  } else if (!function) {
    function = &op.functions.emplace_back(declared);
    declare(head.name, {.location = head.location, .function = function});
  }
  if (!defines)
    return expect(";");

  *function = std::move(declared);
  Stmt &body = newStmt(Stmt::Compound, peek().location);
  function->body = &body;
  sema.function = function;
  scopes.push_back({.owner = &body});
  for (Variable *parameter : function->parameters)
    declare(parameter->name, {parameter->location, parameter});
  parseItems(body);
  scopes.pop_back();
  sema.function = nullptr;
}

} // namespace ds
