#include "compiler/frontend/Literals.h"

#include "runtime/support/Text.h"

#include <algorithm>
#include <charconv>

namespace ds {
namespace {

bool removeSuffix(std::string_view &text, std::string_view suffix) {
  bool found = text.ends_with(suffix);
  if (found)
    text.remove_suffix(suffix.size());
  return found;
}

Error malformed(std::string_view text) {
  return {quote(text) + " is not a number"};
}

template <class T>
Expected<Literal> parseDigits(std::string_view text, std::string_view digits,
                              bool isHex, const Type *type) {
  T value = 0;
  auto [end, failure] = std::from_chars(digits.begin(), digits.end(), value,
                                        isHex ? std::chars_format::hex
                                              : std::chars_format::general);
  if (end != digits.end() || failure == std::errc::invalid_argument ||
      (isHex && digits.find('p') == std::string_view::npos))
    return malformed(text);
  if (failure != std::errc())
    return Error{quote(text) + " is outside the range of " +
                 quote(type->spelling())};
  return Literal{type, convert({0, value}, *doubleType(), *type)};
}

Expected<Literal> parseReal(std::string_view text, std::string_view digits,
                            bool isHex) {
  if (digits.ends_with('l'))
    return Error{"there is no 'long double'; remove the suffix"};
  if (removeSuffix(digits, "f16"))
    return parseDigits<double>(text, digits, isHex,
                               scalarType(ScalarType::F16));
  if (removeSuffix(digits, "f"))
    return parseDigits<float>(text, digits, isHex, scalarType(ScalarType::F32));
  return parseDigits<double>(text, digits, isHex, doubleType());
}

Expected<Literal> parseInteger(std::string_view text, std::string_view digits,
                               int base) {
  bool isUnsigned = removeSuffix(digits, "u");
  bool isLong = removeSuffix(digits, "ll") || removeSuffix(digits, "l");
  isUnsigned = isUnsigned || removeSuffix(digits, "u");
  uint64_t value = 0;
  auto [end, failure] =
      std::from_chars(digits.begin(), digits.end(), value, base);
  if (end != digits.end() && base == 8 && (*end == '8' || *end == '9'))
    return Error{quote(text) + " starts with 0, which makes it octal"};
  if (end != digits.end() || failure == std::errc::invalid_argument)
    return malformed(text);

  using enum ScalarType;
  for (auto [type, greatest] : {std::pair<ScalarType, uint64_t>{I32, INT32_MAX},
                                {U32, UINT32_MAX},
                                {I64, INT64_MAX},
                                {U64, UINT64_MAX}}) {
    bool isAllowed =
        ds::isUnsigned(type) ? isUnsigned || base != 10 : !isUnsigned;
    if (failure == std::errc() && isAllowed && value <= greatest &&
        (!isLong || sizeOf(type) == 8))
      return Literal{scalarType(type), {int64_t(value)}};
  }
  return Error{quote(text) + " is too large for " +
               (failure == std::errc() ? "'long'; add the suffix U"
                                       : "any integer type")};
}

} // namespace

Expected<Literal> parseNumber(std::string_view text) {
  std::string lower(text);
  std::ranges::transform(lower, lower.begin(), [](char c) {
    return c >= 'A' && c <= 'Z' ? char(c - 'A' + 'a') : c;
  });
  std::string_view digits = lower;
  bool isHex = digits.starts_with("0x");
  if (isHex)
    digits.remove_prefix(2);
  if (digits.find_first_of(isHex ? ".p" : ".e") != std::string_view::npos)
    return parseReal(text, digits, isHex);
  if (isHex)
    return parseInteger(text, digits, 16);
  if (digits.starts_with("0b"))
    return parseInteger(text, digits.substr(2), 2);
  return parseInteger(text, digits, digits[0] == '0' ? 8 : 10);
}

Expected<Literal> parseCharacter(std::string_view text) {
  std::string_view inner = text.substr(1, text.size() - 2);
  auto character = [](unsigned code) {
    return Literal{intType(), {code < 128 ? code : int64_t(code) - 256}};
  };
  if (inner.size() == 1)
    return character(inner[0] & 0xFF);
  if (inner.starts_with('\\')) {
    size_t simple = std::string_view("abfnrtv\\'\"?").find(inner[1]);
    if (inner.size() == 2 && simple != std::string_view::npos)
      return character("\a\b\f\n\r\t\v\\'\"?"[simple]);
    bool isHex = inner[1] == 'x';
    uint8_t code = 0;
    auto [end, failure] = std::from_chars(inner.begin() + (isHex ? 2 : 1),
                                          inner.end(), code, isHex ? 16 : 8);
    if (end == inner.end() && failure == std::errc())
      return character(code);
  }
  return Error{"single quotes hold exactly one ASCII character"};
}

} // namespace ds
