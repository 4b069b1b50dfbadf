// #include, #define and #if.
#pragma once

#include "compiler/frontend/Ast.h"
#include "compiler/frontend/Lexer.h"

namespace ds {

/// The tokens of `source`, expanded, followed by an End token. `diskIncludes`
/// is as in ParseOptions.
std::vector<Token> preprocess(const OperatorSource &source,
                              std::vector<SourceFile> *diskIncludes,
                              Operator &op, Diagnostics &diagnostics);

} // namespace ds
