// Tokens, recovery from errors, and scopes.
#include "compiler/frontend/Parser.h"

#include "compiler/frontend/Limits.h"
#include "runtime/support/Text.h"

#include <unordered_set>

namespace ds {

Parser::Parser(std::vector<Token> tokens, Operator &op,
               Diagnostics &diagnostics, ScalarType flatType)
    : tokens(std::move(tokens)), op(op), diagnostics(diagnostics),
      sema(op, diagnostics), flatType(flatType), scopes(1) {}

Parser::Nested::Nested(Parser &parser) : parser(parser) {
  parser.diagnostics.limit(parser.peek().location, ++parser.nesting,
                           limits::nesting, "level", "this is nested deeper");
}

const Token &Parser::peek(size_t ahead) const {
  if (isPanicking || diagnostics.hasStopped())
    return tokens.back();
  return tokens[std::min(cursor + ahead, tokens.size() - 1)];
}

const Token &Parser::take() {
  const Token &token = peek();
  if (token.kind != Token::End)
    ++cursor;
  return token;
}

bool Parser::accept(std::string_view spelling) {
  bool found = peek().is(spelling);
  if (found)
    take();
  return found;
}

void Parser::syntaxError(const std::string &message) {
  if (!isPanicking)
    diagnostics.error(peek().location, message);
  isPanicking = true;
}

void Parser::expected(std::string_view what) {
  syntaxError("expected " + std::string(what) +
              (atEnd() ? " before the end" : ", not " + quote(peek().text)));
}

void Parser::expect(std::string_view spelling) {
  if (accept(spelling) || isPanicking)
    return;
  if (spelling != ";" || cursor == 0 ||
      !(peek().startsLine || peek().is("}") || atEnd()))
    return expected(quote(spelling));
  // A forgotten semicolon: point to where it belongs, and read on.
  const Token &last = tokens[cursor - 1];
  Location after = last.location;
  if (std::string_view(op.sources.file(after.file).text)
          .substr(after.offset)
          .starts_with(last.text))
    after.offset += last.text.size();
  diagnostics.error(after, "expected ';'");
}

Token Parser::expectName(std::string_view what) {
  if (peek().kind == Token::Word && !isReserved(peek().text))
    return take();
  expected(what);
  return peek();
}

/// Skips the statement or declaration that began at token `start`.
void Parser::recover(size_t start) {
  if (!isPanicking)
    return;
  isPanicking = false;
  size_t failedAt = cursor;
  bool isFor = tokens[start].is("for");
  int braces = 0, parentheses = 0;
  for (cursor = start; !atEnd();) {
    if (peek().is("}") && braces == 0 && cursor > start)
      return;
    const Token &token = take();
    braces += int(token.is("{")) - int(token.is("}"));
    parentheses += int(token.is("(")) - int(token.is(")"));
    bool ends = token.is("}") || (token.is(";") && !(isFor && parentheses > 0));
    if (ends && braces <= 0 && cursor > failedAt && !peek().is("else")) {
      accept(";");
      return;
    }
  }
  // Whatever is still open was cut short by the error already reported.
  isPanicking = true;
}

const Parser::Symbol *Parser::lookup(std::string_view name) const {
  for (auto scope = scopes.rbegin(); scope != scopes.rend(); ++scope)
    if (auto found = scope->names.find(name); found != scope->names.end())
      return &found->second;
  return nullptr;
}

void Parser::declare(std::string_view name, const Symbol &symbol) {
  if (name.empty())
    return;
  auto [entry, isNew] = scopes.back().names.emplace(name, symbol);
  if (isNew)
    return;
  diagnostics.error(symbol.location, quote(name) + " is already declared");
  diagnostics.note(entry->second.location, "the first declaration is here");
}

std::string Parser::suggest(std::string_view name,
                            std::vector<std::string> others) const {
  // Comparing takes time in proportion to both lengths.
  constexpr size_t longestName = 64;
  std::set<std::string_view> declared;
  for (const Scope &scope : scopes)
    for (const auto &[known, symbol] : scope.names)
      if (known.size() <= longestName)
        declared.insert(known);
  others.insert(others.begin(), declared.begin(), declared.end());
  return name.size() > longestName ? "" : didYouMean(name, others);
}

bool Parser::isReserved(std::string_view word) {
  static const std::unordered_set<std::string_view> words = {
      "_Bool",  "_Float16", "auto",    "break",    "case",   "char",
      "const",  "continue", "default", "do",       "double", "else",
      "enum",   "extern",   "float",   "for",      "goto",   "if",
      "inline", "int",      "long",    "register", "return", "short",
      "signed", "sizeof",   "static",  "struct",   "switch", "typedef",
      "union",  "unsigned", "void",    "volatile", "while"};
  return words.contains(word);
}

bool Parser::parseDirectiveCondition() {
  std::optional<int64_t> value = parseIntegerConstant("a condition");
  if (!atEnd())
    expected("the end of the line");
  return value.value_or(0) != 0;
}

} // namespace ds
