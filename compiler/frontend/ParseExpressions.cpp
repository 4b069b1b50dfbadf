#include "compiler/frontend/Literals.h"
#include "compiler/frontend/Parser.h"
#include "runtime/support/Text.h"

#include <algorithm>

namespace ds {
namespace {

/// Op::None unless `text` is a binary operator.
Op binaryOp(std::string_view text) {
  for (int op = int(Op::Add); op <= int(Op::Or); ++op)
    if (spellingOf(Op(op)) == text)
      return Op(op);
  return Op::None;
}

int precedenceOf(Op op) {
  // In the order of Op.
  static constexpr int levels[] = {0, 9, 9, 10, 10, 10, 8, 8, 5, 3,
                                   4, 7, 7, 7,  7,  6,  6, 2, 1};
  return levels[size_t(op)];
}

/// For names that C programmers reach for.
std::string adviceFor(std::string_view name) {
  static const std::map<std::string_view, const char *> advice = {
      {"printf",
       "an operator cannot print; use an output, a feature or signal()"},
      {"malloc", "there is no heap; declare an array of a fixed size"},
      {"rand", "use random()"},
      {"drand48", "use random()"},
      {"min", "use fmin(), or 'a < b ? a : b'"},
      {"max", "use fmax(), or 'a > b ? a : b'"},
      {"modf", "it needs a pointer; use trunc()"},
      {"frexp", "it needs a pointer; use ilogb() and ldexp()"},
      {"sincos", "it needs pointers; use sin() and cos()"},
      {"NULL", "there are no pointers"}};
  auto found = advice.find(name);
  return found == advice.end() ? "" : std::string("; ") + found->second;
}

} // namespace

// expression = assignment ("," assignment)*
const Expr *Parser::parseExpression() {
  const Expr *expr = parseAssignment();
  while (peek().is(",")) {
    Location at = take().location;
    expr = sema.comma(at, expr, parseAssignment());
  }
  return expr;
}

// assignment = conditional (("=" | "+=" | ...) assignment)?
const Expr *Parser::parseAssignment() {
  const Expr *target = parseConditional();
  std::string_view text = peek().text;
  if (peek().kind != Token::Punctuation || !text.ends_with('='))
    return target;
  Nested nested(*this);
  Location at = take().location;
  return sema.assign(at, binaryOp(text.substr(0, text.size() - 1)), target,
                     parseAssignment());
}

// conditional = binary ("?" expression ":" conditional)?
const Expr *Parser::parseConditional() {
  const Expr *test = parseBinary(1);
  if (!peek().is("?"))
    return test;
  Nested nested(*this);
  Location at = take().location;
  const Expr *chosen = parseExpression();
  expect(":");
  return sema.conditional(at, test, chosen, parseConditional());
}

// binary = unary (operator unary)*, by precedence
const Expr *Parser::parseBinary(int leastPrecedence) {
  const Expr *left = parseUnary();
  for (;;) {
    Op op = binaryOp(peek().text);
    if (precedenceOf(op) < leastPrecedence)
      return left;
    Location at = take().location;
    left = sema.binary(at, op, left, parseBinary(precedenceOf(op) + 1));
  }
}

// unary = ("+" | "-" | "~" | "!" | "++" | "--") unary | sizeof | cast | postfix
const Expr *Parser::parseUnary() {
  Nested nested(*this);
  Location at = peek().location;
  for (auto [spelling, op] : {std::pair{"+", Op::None},
                              {"-", Op::Negate},
                              {"~", Op::Complement},
                              {"!", Op::Not}})
    if (accept(spelling))
      return sema.unary(at, op, parseUnary());
  if (peek().is("++") || peek().is("--")) {
    Op op = take().is("++") ? Op::Add : Op::Subtract;
    return sema.assign(at, op, parseUnary(), sema.constant(at, intType(), {1}));
  }
  if (peek().is("*") && cursor > 0 && tokens[cursor - 1].is("*"))
    syntaxError("there is no '**'; for a power, use pow()");
  if (peek().is("*") || peek().is("&"))
    syntaxError(noPointers);
  if (peek().is("sizeof"))
    return parseSizeof();
  if (peek().is("(") && startsType(1))
    return parseCast();
  return parsePostfix(parsePrimary());
}

// cast = "(" type-name ")" (unary | "{" ... "}")
const Expr *Parser::parseCast() {
  Location at = take().location;
  const Type *type = parseTypeName();
  expect(")");
  if (!peek().is("{"))
    return sema.cast(at, parseUnary(), type);
  Variable &literal = sema.newVariable(Variable::Local, "literal", at, type);
  literal.isConst = literal.isUsed = true;
  Expr initializer = parseInitializer(literal);
  if (!requireComplete({literal.name, at, literal.type}))
    return sema.invalid();
  if (makeConstant(literal, initializer, !scopes.back().owner)) {
    literal.kind = Variable::Constant;
    return parsePostfix(sema.name(at, literal));
  }
  if (!scopes.back().owner)
    return sema.invalid();
  scopes.back().owner->locals.push_back(&literal);
  return parsePostfix(sema.make(std::move(initializer)));
}

// sizeof = "sizeof" ("(" type-name ")" | unary)
const Expr *Parser::parseSizeof() {
  Location at = take().location;
  const Type *type = nullptr;
  if (peek().is("(") && startsType(1)) {
    take();
    type = parseTypeName();
    expect(")");
  } else {
    // The operand is not evaluated, so any body may mention anything in it.
    size_t uses = sema.function ? sema.function->uses.size() : 0;
    const Expr *operand = parseUnary();
    if (sema.function)
      sema.function->uses.resize(uses);
    if (operand->kind == Expr::Name &&
        operand->variable->kind == Variable::Reference)
      return sema.error(at, "in C this is the size of a pointer; pass the "
                            "array's length as another argument");
    type = operand->type;
  }
  if (type->kind == Type::Invalid)
    return sema.invalid();
  if (type->kind == Type::Void || type->scalars == 0 ||
      type->innermost().kind == Type::Feature)
    return sema.error(at, quote(type->spelling()) + " has no size");
  return sema.constant(at, scalarType(ScalarType::U64),
                       {int64_t(type->sizeBytes)});
}

// postfix = primary ("[" expression "]" | "." name | "++" | "--")*
const Expr *Parser::parsePostfix(const Expr *expr) {
  for (;;) {
    Location at = peek().location;
    if (accept("[")) {
      expr = sema.index(at, expr, parseExpression());
      expect("]");
    } else if (accept(".")) {
      Token name = expectName("a member's name");
      expr = isPanicking ? sema.invalid()
                         : sema.member(name.location, expr, name.text);
    } else if (peek().is("++") || peek().is("--")) {
      expr = sema.assign(at, take().is("++") ? Op::Add : Op::Subtract, expr,
                         sema.constant(at, intType(), {1}), true);
    } else {
      if (peek().is("->"))
        syntaxError("there are no pointers; write '.' instead of '->'");
      return expr;
    }
  }
}

// primary = number | character | name | call | "(" expression ")"
const Expr *Parser::parsePrimary() {
  const Token &token = peek();
  if (token.kind == Token::Number || token.kind == Token::Character) {
    take();
    Expected<Literal> literal = token.kind == Token::Number
                                    ? parseNumber(token.text)
                                    : parseCharacter(token.text);
    return literal
               ? sema.constant(token.location, literal->type, literal->value)
               : sema.error(token.location, literal.error().message);
  }
  if (token.kind == Token::Word && !isReserved(token.text) && !startsType())
    return parseName();
  if (accept("(")) {
    const Expr *inner = parseExpression();
    expect(")");
    // The parser owns the tree; it is const only for those who read it.
    const_cast<Expr *>(inner)->isParenthesized = true;
    return inner;
  }
  if (token.kind == Token::String)
    syntaxError("there are no strings, except as the name in signal()");
  expected("an expression");
  return sema.invalid();
}

const Expr *Parser::parseName() {
  const Token &name = take();
  const Symbol *symbol = lookup(name.text);
  if (peek().is("("))
    return parseCall(name, symbol);
  if (symbol && symbol->variable)
    return sema.name(name.location, *symbol->variable);
  if (symbol && symbol->enumerator)
    return sema.constant(name.location, intType(), {*symbol->enumerator});
  if (symbol || Sema::isBuiltinFunction(name.text))
    return sema.error(name.location,
                      quote(name.text) + " is a function; call it with ( )");
  if (name.is("input") || name.is("output"))
    return parseField(name);
  const Expr *value = sema.builtinValue(name.location, name.text);
  return value ? value : undeclared(name);
}

// field = ("input" | "output") "." name
const Expr *Parser::parseField(const Token &side) {
  if (!accept("."))
    expected("'.' and a field's name");
  Token name = expectName("a field's name");
  if (isPanicking)
    return sema.invalid();
  const std::vector<Variable *> &fields =
      side.is("input") ? op.inputs : op.outputs;
  Variable *found = findNamed(fields, name.text);
  if (!found && side.is("input"))
    found = findNamed(op.attributes, name.text);
  if (found)
    return sema.name(side.location, *found);
  std::vector<std::string> known;
  for (const Variable *field : fields)
    known.emplace_back(field->name);
  std::string hint = didYouMean(name.text, known);
  if (hint.empty())
    hint = "; declare it above, in '" + std::string(side.text) + " { }'";
  return sema.error(name.location, "there is no " + std::string(side.text) +
                                       " " + quote(name.text) + hint);
}

// call = name "(" (assignment ("," assignment)*)? ")"
const Expr *Parser::parseCall(const Token &name, const Symbol *symbol) {
  bool isBuiltin = !symbol && Sema::isBuiltinFunction(name.text);
  if (isBuiltin && name.is("signal"))
    return parseSignal(name);
  if (!symbol && !isBuiltin) {
    undeclared(name);
    isPanicking = peek(1).kind == Token::String;
  }
  take();
  Sema::Exprs arguments;
  if (!peek().is(")")) {
    do
      arguments.push_back(parseAssignment());
    while (accept(","));
  }
  expect(")");
  if (isPanicking || (!symbol && !isBuiltin))
    return sema.invalid();
  if (isBuiltin)
    return sema.builtinCall(name.location, name.text, arguments);
  if (!symbol->function)
    return sema.error(name.location, quote(name.text) + " is not a function");
  return sema.call(name.location, *symbol->function, std::move(arguments));
}

// signal = "signal" "(" string ")"
const Expr *Parser::parseSignal(const Token &name) {
  take();
  std::string_view event = peek().text;
  if (peek().kind != Token::String || event.size() == 2 ||
      std::ranges::any_of(event, [](unsigned char c) {
        return c == '\\' || c < ' ' || c > 0x7F;
      })) {
    expected("the event's name, in ASCII between double quotes");
    return sema.invalid();
  }
  take();
  expect(")");
  sema.restrict(name.location, SpecializeBody,
                "signal() works only in 'specialize'; observe into a feature "
                "here, and test it there");
  return sema.builtin(name.location, Builtin::Signal,
                      event.substr(1, event.size() - 2), voidType());
}

const Expr *Parser::undeclared(const Token &name) {
  std::string hint = adviceFor(name.text);
  for (auto [side, list] : {std::pair{"input.", &op.inputs},
                            {"input.", &op.attributes},
                            {"output.", &op.outputs}})
    if (hint.empty() && findNamed(*list, name.text))
      hint = "; did you mean " + quote(side + std::string(name.text)) + "?";
  if (hint.empty() && isDefinedBelow(name.text))
    hint = "; move its definition above this, or put a prototype there";
  if (name.text == "nan" || name.text == "nanf")
    hint = "; write NAN";
  if (hint.empty())
    hint = suggest(name.text, Sema::builtinNames());
  return sema.error(name.location,
                    quote(name.text) + " is not declared" + hint);
}

} // namespace ds
