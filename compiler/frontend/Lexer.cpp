#include "compiler/frontend/Lexer.h"

#include "runtime/support/Text.h"

#include <algorithm>
#include <cstdio>

namespace ds {
namespace {

bool isDigit(char c) { return c >= '0' && c <= '9'; }
bool isWordPart(char c) {
  return isDigit(c) || c == '_' || (c >= 'a' && c <= 'z') ||
         (c >= 'A' && c <= 'Z');
}

/// The length of the space, comment or line splice that starts `rest`.
size_t spaceLength(std::string_view rest) {
  if (std::string_view(" \t\n\f\v").find(rest[0]) != std::string_view::npos)
    return 1;
  if (rest[0] == '\\') {
    size_t end = rest.find_first_not_of(" \t", 1);
    return rest[end] == '\n' ? end + 1 : 0;
  }
  if (rest.starts_with("//")) {
    size_t end = rest.find('\n');
    while (rest[end - 1] == '\\' && end + 1 < rest.size())
      end = rest.find('\n', end + 1);
    return end;
  }
  size_t end =
      rest.starts_with("/*") ? rest.find("*/", 2) : std::string_view::npos;
  return end == std::string_view::npos ? 0 : end + 2;
}

size_t numberLength(std::string_view rest) {
  size_t length = 1;
  while (isWordPart(rest[length]) || rest[length] == '.' ||
         ((rest[length] == '+' || rest[length] == '-') &&
          std::string_view("eEpP").find(rest[length - 1]) !=
              std::string_view::npos))
    ++length;
  return length;
}

std::pair<Token::Kind, size_t> scanQuoted(std::string_view rest) {
  size_t length = 1;
  for (; rest[length] != '\n'; ++length) {
    if (rest[length] == rest[0])
      return {rest[0] == '"' ? Token::String : Token::Character, length + 1};
    if (rest[length] == '\\' && rest[length + 1] != '\n')
      ++length;
  }
  return {Token::Invalid, length};
}

std::pair<Token::Kind, size_t> scan(std::string_view rest) {
  if (isDigit(rest[0]) || (rest[0] == '.' && isDigit(rest[1])))
    return {Token::Number, numberLength(rest)};
  if (isWordPart(rest[0]))
    return {Token::Word,
            std::ranges::find_if_not(rest, isWordPart) - rest.begin()};
  if (rest[0] == '"' || rest[0] == '\'')
    return scanQuoted(rest);
  if (rest.starts_with("/*"))
    return {Token::Invalid, rest.size()};
  if (std::string_view("{}[]();,:?~.+-*/%&|^!=<>#").find(rest[0]) ==
      std::string_view::npos) {
    std::string first = encodeUtf8(decodeUtf8(rest.substr(0, 4)).substr(0, 1));
    return {Token::Invalid, rest.starts_with(first) ? first.size() : 1};
  }
  static constexpr std::string_view longer[] = {
      "<<=", ">>=", "...", "==", "!=", "<=", ">=", "&&", "||", "<<", ">>", "++",
      "--",  "+=",  "-=",  "*=", "/=", "%=", "&=", "|=", "^=", "->", "##"};
  for (std::string_view spelling : longer)
    if (rest[0] == spelling[0] && rest.starts_with(spelling))
      return {Token::Punctuation, spelling.size()};
  return {Token::Punctuation, 1};
}

/// What word processors and web pages put in place of ASCII.
struct Lookalike {
  std::string_view utf8;
  std::string_view windows1252;
  const char *name;
  const char *advice;
};

constexpr Lookalike lookalikes[] = {
    {"\u201C", "\x93", "a smart quote (U+201C)", "write \" instead"},
    {"\u201D", "\x94", "a smart quote (U+201D)", "write \" instead"},
    {"\u201E", "\x84", "a smart quote (U+201E)", "write \" instead"},
    {"\u2018", "\x91", "a smart quote (U+2018)", "write ' instead"},
    {"\u2019", "\x92", "a smart quote (U+2019)", "write ' instead"},
    {"\u00A0", "\xA0", "a no-break space (U+00A0)", "write a plain space"},
    {"\u202F", "", "a no-break space (U+202F)", "write a plain space"},
    {"\u2009", "", "a thin space (U+2009)", "write a plain space"},
    {"\u3000", "", "a wide space (U+3000)", "write a plain space"},
    {"\u200B", "", "a zero-width space (U+200B)", "delete it"},
    {"\uFEFF", "", "a byte-order mark (U+FEFF)", "delete it"},
    {"\u2013", "\x96", "an en dash (U+2013)", "write - instead"},
    {"\u2014", "\x97", "an em dash (U+2014)", "write - instead"},
    {"\u2212", "", "a minus sign (U+2212)", "write - instead"},
    {"\u00D7", "\xD7", "a multiplication sign (U+00D7)", "write * instead"},
    {"\u2264", "", "a less-or-equal sign (U+2264)", "write <= instead"},
    {"\u2265", "", "a greater-or-equal sign (U+2265)", "write >= instead"}};

} // namespace

std::vector<Token> tokenize(std::string_view text, uint32_t file) {
  std::vector<Token> tokens;
  Token next{.startsLine = true};
  for (size_t at = 0; at < text.size();) {
    std::string_view rest = text.substr(at);
    if (size_t length = spaceLength(rest)) {
      next.startsLine |= rest[0] == '\n';
      next.followsSpace = true;
      at += length;
      continue;
    }
    auto [kind, length] = scan(rest);
    next.kind = kind;
    next.text = rest.substr(0, length);
    next.location = {file, uint32_t(at)};
    tokens.push_back(next);
    next = {};
    at += length;
  }
  return tokens;
}

std::string explainInvalid(const Token &token) {
  std::string_view text = token.text;
  if (text.starts_with("/*"))
    return "this comment is never closed; end it with '*/'";
  if (text[0] == '"' || text[0] == '\'')
    return "this quote is not closed on its line";
  for (const Lookalike &lookalike : lookalikes)
    if (text == lookalike.utf8 || text == lookalike.windows1252)
      return std::string("this is ") + lookalike.name + "; " + lookalike.advice;
  if (text.size() > 1)
    return "'" + std::string(text) +
           "' is not ASCII, and may appear only in a comment";
  if (text[0] > ' ' && text[0] < '\x7F')
    return "stray '" + std::string(text) + "'";
  char code[8];
  std::snprintf(code, sizeof(code), "0x%02X", text[0] & 0xFF);
  return std::string("the byte ") + code + " may appear only in a comment";
}

} // namespace ds
