#include "compiler/frontend/Limits.h"
#include "compiler/frontend/Loops.h"
#include "compiler/frontend/Parser.h"
#include "runtime/support/Text.h"

namespace ds {

Stmt &Parser::newStmt(Stmt::Kind kind, Location location) {
  return op.stmts.emplace_back(Stmt{kind, location});
}

/// Adds an expression statement to the innermost scope.
void Parser::append(const Expr *expr) {
  Stmt &stmt = newStmt(Stmt::Expression, expr->location);
  stmt.expr = expr;
  scopes.back().owner->children.push_back(&stmt);
}

// compound = "{" item* "}"
void Parser::parseItems(Stmt &owner) {
  Location open = peek().location;
  expect("{");
  while (!atEnd() && !peek().is("}")) {
    size_t start = cursor;
    parseItem(owner);
    recover(start);
  }
  if (!accept("}") && !isPanicking) {
    diagnostics.error(open, "this '{' is never closed");
    isPanicking = true;
  }
}

// item = declaration | statement | case
void Parser::parseItem(Stmt &owner) {
  if (parseStaticAssert())
    return;
  bool looksDeclared = peek().kind == Token::Word && !isReserved(peek().text) &&
                       peek(1).kind == Token::Word && !peek(1).startsLine;
  if (owner.kind == Stmt::Switch && (peek().is("case") || peek().is("default")))
    parseCase(owner);
  else if (looksDeclared && (peek().is("param") || peek().is("feature")) &&
           !startsType())
    syntaxError("a " + std::string(peek().text) + " is declared at file level");
  else if (startsType() || (looksDeclared && !lookup(peek().text)))
    parseDeclaration();
  else
    owner.children.push_back(parseStatement());
}

/// A branch or a loop's body, which is a scope even without braces.
const Stmt *Parser::parseSubstatement() {
  if (startsType())
    syntaxError("a declaration here needs braces around it");
  return parseStatement();
}

// statement = compound | if | loop | for | switch | jump | expression? ";"
const Stmt *Parser::parseStatement() {
  Nested nested(*this);
  const Token &first = peek();
  if (first.is("if"))
    return parseIf();
  if (first.is("while") || first.is("do"))
    return parseLoop();
  if (first.is("for"))
    return parseFor();
  if (first.is("switch"))
    return parseSwitch();
  if (first.is("break") || first.is("continue") || first.is("return"))
    return parseJump();
  if (first.is("case") || first.is("default"))
    syntaxError(quote(first.text) +
                " must be directly inside the braces of a 'switch'");
  if (first.is("goto") || (first.kind == Token::Word && peek(1).is(":")))
    syntaxError("there is no 'goto' and there are no labels; use 'break', "
                "'continue' or 'return'");

  Stmt &stmt = newStmt(Stmt::Compound, first.location);
  if (peek().is("{")) {
    scopes.push_back({.owner = &stmt});
    parseItems(stmt);
    scopes.pop_back();
  } else if (!accept(";")) {
    stmt.kind = Stmt::Expression;
    stmt.expr = parseExpression();
    if (stmt.expr->kind == Expr::Binary && stmt.expr->op == Op::Equal)
      diagnostics.warning(stmt.expr->location,
                          "this comparison is unused; write '=' to assign");
    expect(";");
  }
  return &stmt;
}

const Expr *Parser::parseCondition() {
  expect("(");
  const Expr *test = sema.condition(parseExpression());
  expect(")");
  return test;
}

// if = "if" "(" expression ")" statement ("else" statement)?
const Stmt *Parser::parseIf() {
  Stmt &stmt = newStmt(Stmt::If, take().location);
  stmt.expr = parseCondition();
  if (peek().is(";") && !peek().startsLine)
    diagnostics.warning(peek().location, "this ';' is the whole of the 'if'");
  stmt.children.push_back(parseSubstatement());
  if (accept("else"))
    stmt.children.push_back(parseSubstatement());
  return &stmt;
}

const Stmt *Parser::parseLoopBody() {
  ++openLoops;
  const Stmt *body = parseSubstatement();
  --openLoops;
  return body;
}

// loop = "while" "(" expression ")" statement
//      | "do" statement "while" "(" expression ")" ";"
const Stmt *Parser::parseLoop() {
  Stmt &loop = newStmt(Stmt::Loop, peek().location);
  loop.testsFirst = take().is("while");
  if (loop.testsFirst)
    loop.expr = parseCondition();
  loop.children.push_back(parseLoopBody());
  if (!loop.testsFirst) {
    expect("while");
    loop.expr = parseCondition();
    expect(";");
  }
  return &loop;
}

// for = "for" "(" (declaration | expression? ";") expression? ";"
//       expression? ")" statement
const Stmt *Parser::parseFor() {
  Stmt &outer = newStmt(Stmt::Compound, take().location);
  Stmt &loop = newStmt(Stmt::Loop, outer.location);
  scopes.push_back({.owner = &outer});
  expect("(");
  if (startsType()) {
    parseDeclaration();
  } else if (!accept(";")) {
    append(parseExpression());
    expect(";");
  }
  if (!peek().is(";"))
    loop.expr = sema.condition(parseExpression());
  expect(";");
  if (!peek().is(")"))
    loop.step = parseExpression();
  expect(")");

  std::optional<Induction> induction = findInduction(outer.children, loop);
  uint32_t writes = induction ? induction->counter->writes : 0;
  std::optional<Counting> counting =
      induction ? countTrips(*induction) : std::nullopt;
  if (counting)
    sema.trips[counting->counter] = {counting->first};
  size_t bodyStart = cursor;
  loop.children.push_back(parseLoopBody());
  if (counting && counting->counter->writes == writes)
    loop.counting = counting;
  if (counting && sema.trips[counting->counter].isInOffset)
    unroll(loop, bodyStart, outer);
  else
    outer.children.push_back(&loop);
  if (counting)
    sema.trips.erase(counting->counter);
  scopes.pop_back();
  return &outer;
}

/// Each neighbour is an input of its own, so each trip needs its own body. That
/// is a `do ... while (0)`, which a `continue` ends.
void Parser::unroll(const Stmt &loop, size_t bodyStart, Stmt &outer) {
  if (!loop.counting || hasBreak(*loop.children[0]))
    return diagnostics.error(loop.location,
                             "neighbor() uses this loop's counter, so the loop "
                             "may neither 'break' nor change its counter");
  auto [counter, first, step, count] = *loop.counting;
  for (uint64_t trip = 0; trip < count && !diagnostics.hasErrors(); ++trip) {
    if (++unrolledTrips > limits::components)
      return diagnostics.error(loop.location,
                               "loops give neighbor() more than " +
                                   plural(limits::components, "offset"));
    Stmt &once = newStmt(Stmt::Loop, loop.location);
    once.testsFirst = false;
    once.expr = sema.constant(loop.location, longType(), {0});
    sema.trips[counter].value = first + int64_t(trip) * step;
    if (trip > 0)
      cursor = bodyStart;
    once.children = {trip > 0 ? parseLoopBody() : loop.children[0]};
    outer.children.push_back(&once);
    append(loop.step);
  }
}

// switch = "switch" "(" expression ")" compound
const Stmt *Parser::parseSwitch() {
  Stmt &stmt = newStmt(Stmt::Switch, take().location);
  const Expr *value = parseCondition();
  if (value->type->isFloat())
    value = sema.error(value->location, "'switch' needs an integer");
  stmt.expr = sema.cast(value->location, value, promoted(value->type));
  scopes.push_back({.owner = &stmt});
  ++openSwitches;
  parseItems(stmt);
  --openSwitches;
  scopes.pop_back();
  return &stmt;
}

// case = ("case" constant | "default") ":"
void Parser::parseCase(Stmt &owner) {
  const Token &keyword = take();
  Stmt::Case label{std::nullopt, owner.children.size()};
  if (keyword.is("case"))
    label.value = parseIntegerConstant("a 'case' label");
  expect(":");
  if (!owner.expr->type->isInteger() || (keyword.is("case") && !label.value))
    return;
  if (label.value)
    label.value =
        convert({*label.value}, *longType(), *owner.expr->type).integer;
  if (!caseLabels.emplace(&owner, label.value).second)
    diagnostics.error(keyword.location, "the 'switch' already has this label");
  owner.cases.push_back(label);
}

// jump = ("break" | "continue" | "return" expression?) ";"
const Stmt *Parser::parseJump() {
  const Token &keyword = take();
  Stmt &stmt = newStmt(keyword.is("break")      ? Stmt::Break
                       : keyword.is("continue") ? Stmt::Continue
                                                : Stmt::Return,
                       keyword.location);
  const Function &function = *sema.function;
  if (stmt.kind != Stmt::Return) {
    if (openLoops == 0 && (stmt.kind == Stmt::Continue || openSwitches == 0))
      diagnostics.error(keyword.location,
                        quote(keyword.text) +
                            " is outside any loop; to end the body, 'return'");
  } else if (peek().is(";") || peek().is("}")) {
    if (function.result->kind > Type::Void)
      diagnostics.error(keyword.location,
                        quote(function.name) + " must return " +
                            quote(function.result->spelling()));
  } else {
    stmt.expr = parseExpression();
    if (function.result->kind != Type::Void)
      stmt.expr = sema.convertTo(stmt.expr, function.result);
    else if (stmt.expr->type->kind > Type::Void)
      diagnostics.error(
          keyword.location,
          quote(function.name) + " returns no value" +
              (&function == op.main ? "; to keep a record, call emit()" : ""));
  }
  expect(";");
  return &stmt;
}

} // namespace ds
