// The types and values of C's numbers and characters.
#pragma once

#include "compiler/frontend/Number.h"

namespace ds {

struct Literal {
  const Type *type = nullptr;
  Number value;
};

Expected<Literal> parseNumber(std::string_view text);
/// `text` includes its quotes.
Expected<Literal> parseCharacter(std::string_view text);

} // namespace ds
