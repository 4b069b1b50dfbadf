#include "compiler/frontend/Frontend.h"

#include "compiler/frontend/Analysis.h"
#include "compiler/frontend/Parser.h"
#include "compiler/frontend/Preprocessor.h"

namespace ds {

Expected<std::unique_ptr<Operator>> parseOperator(const OperatorSource &source,
                                                  const ParseOptions &options) {
  auto op = std::make_unique<Operator>();
  op->name = source.name;
  Diagnostics diagnostics(op->sources);
  std::vector<Token> tokens =
      preprocess(source, options.diskIncludes, *op, diagnostics);
  // Parsing what is left after a bad character would only add confusion.
  if (!diagnostics.hasErrors()) {
    Parser(std::move(tokens), *op, diagnostics,
           options.flatType.value_or(ScalarType::F64))
        .parseFile();
    analyze(*op, diagnostics);
  }
  if (diagnostics.hasErrors() && op->isFlat() && !options.flatType)
    if (auto ofLongs =
            parseOperator(source, {options.diskIncludes, ScalarType::I64}))
      return ofLongs;
  if (diagnostics.hasErrors())
    return Error{diagnostics.render(), true};
  op->warnings = diagnostics.render();
  return op;
}

} // namespace ds
