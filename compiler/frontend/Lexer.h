// Splits source text into C's preprocessing tokens.
#pragma once

#include "compiler/frontend/Diagnostics.h"

namespace ds {

struct Token {
  enum Kind : uint8_t {
    End,
    Word,
    Number,
    Character,
    String,
    Punctuation,
    /// Reported only if it survives `#if`.
    Invalid
  };

  Kind kind = End;
  bool startsLine = false;
  bool followsSpace = false;
  bool isFinal = false; ///< Names a macro, but must not be expanded again.
  std::string_view text;
  Location location;

  bool is(std::string_view spelling) const { return text == spelling; }
};

/// `text` ends in a newline and outlives the tokens. No End token is added.
std::vector<Token> tokenize(std::string_view text, uint32_t file);

/// What is wrong with an Invalid token, and what to write instead.
std::string explainInvalid(const Token &token);

} // namespace ds
