#include "compiler/frontend/Limits.h"
#include "compiler/frontend/Parser.h"
#include "runtime/model/Marshal.h"
#include "runtime/support/Text.h"

#include <algorithm>

namespace ds {
namespace {

using enum ScalarType;
using TypeTable = std::map<std::string, const Type *, std::less<>>;

const TypeTable &standardTypedefs() {
  static const TypeTable table = [] {
    TypeTable types = {
        {"bool", boolType()},           {"size_t", scalarType(U64)},
        {"ptrdiff_t", longType()},      {"intmax_t", longType()},
        {"uintmax_t", scalarType(U64)}, {"intptr_t", longType()},
        {"uintptr_t", scalarType(U64)}, {"float_t", scalarType(F32)},
        {"double_t", doubleType()}};
    for (ScalarType type : {I8, I16, I32, I64, U8, U16, U32, U64}) {
      std::string name = nameOf(type);
      size_t width = name.find("int") + 3;
      // As in glibc, the fast types are longs, but for those of one byte.
      ScalarType fast = sizeOf(type) == 1 ? type : isUnsigned(type) ? U64 : I64;
      types[name] = types[std::string(name).insert(width, "_least")] =
          scalarType(type);
      types[name.insert(width, "_fast")] = scalarType(fast);
    }
    return types;
  }();
  return table;
}

bool isTypeKeyword(std::string_view word) {
  static const std::set<std::string_view> words = {
      "void",  "_Bool",  "char",     "short",  "int",     "long",
      "float", "double", "_Float16", "signed", "unsigned"};
  return words.contains(word);
}

bool isQualifier(std::string_view word) {
  static const std::set<std::string_view> words = {
      "const",    "typedef", "static", "inline",
      "register", "auto",    "extern", "volatile"};
  return words.contains(word);
}

/// The type that keywords spell, in any order; null if they spell none.
const Type *combine(std::vector<std::string> words) {
  bool isUnsigned = std::ranges::count(words, "unsigned") > 0;
  size_t signs = std::erase(words, "unsigned") + std::erase(words, "signed");
  std::ranges::sort(words);
  std::string key = join(words, " ");
  static const TypeTable others = {
      {"void", voidType()},       {"_Bool", boolType()},
      {"char", scalarType(Char)}, {"_Float16", scalarType(F16)},
      {"float", scalarType(F32)}, {"double", doubleType()}};
  static const std::map<std::string_view, ScalarType> integers = {
      {"char", I8},      {"short", I16},     {"int short", I16},
      {"", I32},         {"int", I32},       {"long", I64},
      {"int long", I64}, {"long long", I64}, {"int long long", I64}};
  if (auto found = others.find(key); signs == 0 && found != others.end())
    return found->second;
  auto found = integers.find(key);
  if (signs > 1 || found == integers.end())
    return nullptr;
  return scalarType(
      ScalarType(int(found->second) + (isUnsigned ? int(U8) - int(I8) : 0)));
}

} // namespace

bool Parser::startsType(size_t ahead) const {
  const Token &token = peek(ahead);
  if (token.kind != Token::Word)
    return false;
  if (const Symbol *symbol = lookup(token.text))
    return symbol->type;
  return isTypeKeyword(token.text) || isQualifier(token.text) ||
         token.is("struct") || token.is("enum") || token.is("union") ||
         standardTypedefs().contains(token.text);
}

// specifiers = (qualifier | type-keyword | tagged | typedef-name)+
Parser::Specifiers Parser::parseSpecifiers() {
  Specifiers specifiers;
  Location start = peek().location;
  std::vector<std::string> keywords;
  const Type *named = nullptr;
  while (startsType()) {
    const Token &word = peek();
    if (isQualifier(word.text)) {
      specifiers.isConst |= word.is("const");
      specifiers.isTypedef |= word.is("typedef");
      specifiers.isStatic |= word.is("static");
      if (word.is("extern") || word.is("volatile"))
        diagnostics.error(word.location,
                          "there is no " + quote(word.text) +
                              "; values from outside come in as a 'param'");
      take();
    } else if (isTypeKeyword(word.text)) {
      keywords.emplace_back(take().text);
    } else if (named || !keywords.empty()) {
      break;
    } else if (isReserved(word.text)) {
      named = parseTagged();
    } else {
      const Symbol *symbol = lookup(take().text);
      named =
          symbol ? symbol->type : standardTypedefs().find(word.text)->second;
      specifiers.isConst |= symbol && symbol->typeIsConst;
    }
  }

  if (named && keywords.empty()) {
    specifiers.type = named;
  } else if (keywords.empty() && peek().kind == Token::Word &&
             peek(1).kind == Token::Word) {
    std::vector<std::string> known = {"double", "float", "int",     "long",
                                      "short",  "char",  "unsigned"};
    for (const auto &[name, type] : standardTypedefs())
      known.emplace_back(name);
    const Token &word = take();
    diagnostics.error(word.location, "unknown type " + quote(word.text) +
                                         suggest(word.text, known));
  } else if (keywords.empty()) {
    expected("a type");
  } else if (const Type *type = named ? nullptr : combine(keywords)) {
    specifiers.type = type;
  } else {
    std::string spelled = join(keywords, " ");
    diagnostics.error(start, spelled == "long double"
                                 ? "there is no 'long double'; use 'double'"
                                 : "these words do not spell a type");
  }
  return specifiers;
}

// tagged = ("struct" | "enum") (name | name? "{" ... "}")
const Type *Parser::parseTagged() {
  Nested nested(*this);
  const Token &keyword = take();
  if (keyword.is("union"))
    diagnostics.error(keyword.location,
                      "there are no unions; use a struct, or convert the value "
                      "with a cast");
  Token tag = peek().is("{") ? Token{} : expectName("a name or '{'");
  if (peek().is("{")) {
    const Type *type = intType();
    if (keyword.is("enum"))
      parseEnumBody();
    else
      type = parseStructBody(tag.text);
    if (!tag.text.empty() && !scopes.back().tags.emplace(tag.text, type).second)
      diagnostics.error(tag.location, quote(tag.text) + " is already defined");
    return type;
  }
  for (auto scope = scopes.rbegin(); scope != scopes.rend(); ++scope)
    if (auto found = scope->tags.find(tag.text); found != scope->tags.end())
      return found->second;
  if (!isPanicking)
    diagnostics.error(tag.location, "the " + std::string(keyword.text) + " " +
                                        quote(tag.text) +
                                        " must be defined before it is used");
  return invalidType();
}

// struct-body = "{" (specifiers declarator ("," declarator)* ";")+ "}"
const Type *Parser::parseStructBody(std::string_view tag) {
  Location start = take().location;
  Type type{.kind = Type::Struct,
            .name = "struct " + std::string(tag.empty() ? "{...}" : tag),
            .scalars = 0,
            .sizeBytes = 0};
  bool isValid = true;
  std::set<std::string_view> names;
  do {
    const Type *base = parseSpecifiers().type;
    do {
      Declarator member = parseDeclarator(base);
      if (peek().is(":"))
        syntaxError("there are no bit-fields; use an integer and masks");
      isValid &= requireComplete(member);
      if (!names.insert(member.name).second && !isPanicking)
        diagnostics.error(member.location,
                          quote(member.name) + " is already a member");
      type.members.push_back({member.name, member.type, type.scalars});
      type.scalars += member.type->scalars;
      type.sizeBytes = alignUp(type.sizeBytes, member.type->alignment) +
                       member.type->sizeBytes;
      type.alignment = std::max(type.alignment, member.type->alignment);
      type.depth = std::max(type.depth, member.type->depth + 1);
    } while (accept(","));
    expect(";");
  } while (!atEnd() && !peek().is("}"));
  expect("}");
  type.sizeBytes = alignUp(type.sizeBytes, type.alignment);
  if (type.scalars > limits::scalars || type.depth > limits::nesting ||
      type.members.size() > limits::components) {
    diagnostics.error(start, "a struct is limited to " +
                                 plural(limits::components, "member") + ", " +
                                 plural(limits::scalars, "scalar") + " and " +
                                 plural(limits::nesting, "level"));
    isValid = false;
  }
  return isValid ? &op.types.emplace_back(std::move(type)) : invalidType();
}

// enum-body = "{" name ("=" constant)? ("," name ("=" constant)?)* ","? "}"
void Parser::parseEnumBody() {
  take();
  int64_t value = 0;
  do {
    Token name = expectName("an enumerator");
    if (accept("="))
      value = parseIntegerConstant("an enumerator").value_or(0);
    if (value < INT32_MIN || value > INT32_MAX) {
      diagnostics.error(name.location, "an enumerator must fit in an 'int'");
      value = 0;
    }
    declare(name.text, {.location = name.location, .enumerator = value++});
  } while (accept(",") && !peek().is("}"));
  expect("}");
}

// declarator = name dimensions
Parser::Declarator Parser::parseDeclarator(const Type *base, bool needsName,
                                           Parameters earlier) {
  if (peek().is("*") || peek().is("&") || (peek().is("(") && peek(1).is("*"))) {
    diagnostics.error(peek().location, noPointers);
    while (accept("*") || accept("&") || accept("const") || accept("restrict"))
      base = invalidType();
  }
  Token name{.location = peek().location};
  if (needsName || peek().kind == Token::Word)
    name = expectName("a name");
  return {name.text, name.location, parseDimensions(base, earlier)};
}

/// In `double v[n]` and `double v[static 3]`, C gives a parameter's first size
/// no meaning. Indices are checked against the array that is passed.
void Parser::skipParameterSize(const std::vector<Variable *> &earlier) {
  while (accept("static") || accept("const")) {
  }
  size_t length = 0;
  bool varies = false;
  for (; length < limits::nesting && !peek(length).is("]"); ++length)
    varies |= findNamed(earlier, peek(length).text) != nullptr;
  for (; varies && length > 0; --length)
    take();
}

// dimensions = ("[" constant? "]")*
const Type *Parser::parseDimensions(const Type *element, Parameters earlier) {
  Location at = peek().location;
  if (!accept("["))
    return element;
  Nested nested(*this);
  if (earlier)
    skipParameterSize(*earlier);
  std::optional<int64_t> extent = 0;
  if (!peek().is("]")) {
    extent = parseIntegerConstant("an array's size");
    if (extent && *extent < 1) {
      diagnostics.error(at, "an array needs at least one element");
      extent.reset();
    }
  }
  expect("]");
  element = parseDimensions(element);
  return extent ? sema.arrayOf(at, element, *extent) : invalidType();
}

// type-name = specifiers dimensions
const Type *Parser::parseTypeName() {
  const Type *base = parseSpecifiers().type;
  if (peek().kind == Token::Word)
    expected("')'");
  return parseDeclarator(base, false).type;
}

std::optional<int64_t> Parser::parseIntegerConstant(const char *what) {
  Location at = peek().location;
  const Expr *expr = parseConditional();
  if (expr->kind == Expr::Constant && expr->type->isInteger())
    return expr->value.integer;
  const Variable *root = expr->root();
  if (expr->kind != Expr::Invalid)
    diagnostics.error(at, std::string(what) + " must be an integer constant" +
                              (root && root->kind == Variable::Param
                                   ? ", and a param can change; use 'const'"
                                   : ""));
  return std::nullopt;
}

bool Parser::requireComplete(const Declarator &declarator) {
  const Type &type = *declarator.type;
  if (isPanicking || type.kind == Type::Invalid)
    return false;
  if (type.kind == Type::Void)
    diagnostics.error(declarator.location, "only a function can be 'void'");
  else if (type.scalars == 0)
    diagnostics.error(declarator.location, "this array needs a size");
  return type.kind != Type::Void && type.scalars != 0;
}

} // namespace ds
