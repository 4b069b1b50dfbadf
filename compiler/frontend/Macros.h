// Macro definitions and their expansion.
#pragma once

#include "compiler/frontend/Lexer.h"

#include <map>
#include <unordered_map>

namespace ds {

class Macros {
public:
  Macros(Sources &sources, Diagnostics &diagnostics)
      : sources(sources), diagnostics(diagnostics) {}

  /// `line` starts at the macro's name.
  void define(std::span<const Token> line);
  void undefine(std::string_view name) { macros.erase(name); }
  bool isDefined(std::string_view name) const { return macros.contains(name); }

  /// An expanded token is located where its macro was used.
  void expand(std::span<const Token> input, std::vector<Token> &output);

private:
  using Tokens = std::vector<Token>;

  struct Macro {
    bool takesArguments = false;
    bool isVariadic = false;
    bool isExpanding = false;
    std::map<std::string_view, size_t> parameters;
    Tokens body;
  };

  bool parseParameters(std::span<const Token> &line, Macro &macro);
  void leaveFinishedMacros(Tokens &pending);
  bool takeArguments(const Token &name, const Macro &macro, Tokens &pending,
                     std::vector<Tokens> &arguments);
  Tokens substitute(const Token &name, const Macro &macro,
                    const std::vector<Tokens> &arguments);
  Token respell(const std::string &text, const Token &at);
  bool charge(uint64_t tokens, Location location);

  Sources &sources;
  Diagnostics &diagnostics;
  std::unordered_map<std::string_view, Macro> macros;
  uint64_t spentTokens = 0;
  uint64_t depth = 0;
};

} // namespace ds
