// From an operator's text to its checked syntax tree.
#pragma once

#include "compiler/frontend/Ast.h"

namespace ds {

struct ParseOptions {
  /// If set, includes that the source does not carry are read from the disk,
  /// and added here.
  std::vector<SourceFile> *diskIncludes = nullptr;
  /// The stored type of a `sample` or `filter` body's field. If it is not
  /// known, the body need only be right for doubles or for longs.
  std::optional<ScalarType> flatType;
};

/// The error holds every rendered diagnostic.
Expected<std::unique_ptr<Operator>>
parseOperator(const OperatorSource &source, const ParseOptions &options = {});

} // namespace ds
