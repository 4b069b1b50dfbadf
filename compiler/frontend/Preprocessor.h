// #include, #define and #if.
#pragma once

#include "compiler/frontend/Lexer.h"

#include <functional>

namespace ds {

struct PreprocessorHooks {
  /// The file at `path`, which is relative to the operator's folder.
  std::function<Expected<std::string>(const std::string &path)> readInclude;
  /// The truth of an `#if` expression made of numbers and operators.
  std::function<bool(std::vector<Token>)> evaluate;
};

/// The tokens of `file`, expanded, followed by an End token.
std::vector<Token> preprocess(const SourceFile &file, Sources &sources,
                              Diagnostics &diagnostics,
                              const PreprocessorHooks &hooks);

} // namespace ds
