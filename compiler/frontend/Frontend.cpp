#include "compiler/frontend/Frontend.h"

#include "compiler/frontend/Analysis.h"
#include "compiler/frontend/Limits.h"
#include "compiler/frontend/Parser.h"
#include "compiler/frontend/Preprocessor.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <filesystem>
#include <fstream>

namespace ds {
namespace {

Expected<std::string> readInclude(const OperatorSource &source,
                                  const ParseOptions &options,
                                  const std::string &name) {
  const std::vector<SourceFile> *read = options.diskIncludes;
  for (const std::vector<SourceFile> *files : {&source.includes, read}) {
    if (!files)
      continue;
    auto found = std::ranges::find(*files, name, &SourceFile::path);
    if (found != files->end())
      return found->text;
  }
  std::filesystem::path path = std::filesystem::path(source.directory) / name;
  std::error_code failure;
  // A pipe or a device might never end.
  if (!read || !std::filesystem::is_regular_file(path, failure))
    return Error{"cannot include " + quote(path.string()) + ": " +
                 (failure ? failure.message() : "it is not a file")};
  std::ifstream stream(path, std::ios::binary);
  if (!stream)
    return Error{"cannot include " + quote(path.string()) +
                 ": it is not readable"};
  std::string text(std::min<uint64_t>(std::filesystem::file_size(path, failure),
                                      limits::sourceBytes + 1),
                   '\0');
  stream.read(text.data(), std::streamsize(text.size()));
  text.resize(stream.gcount());
  options.diskIncludes->push_back({name, text});
  return text;
}

} // namespace

Expected<std::unique_ptr<Operator>> parseOperator(const OperatorSource &source,
                                                  const ParseOptions &options) {
  auto op = std::make_unique<Operator>();
  op->name = source.name;
  Diagnostics diagnostics(op->sources);
  PreprocessorHooks hooks{[&](const std::string &name) {
                            return readInclude(source, options, name);
                          },
                          [&](std::vector<Token> tokens) {
                            return Parser(std::move(tokens), *op, diagnostics)
                                .parseDirectiveCondition();
                          }};
  std::vector<Token> tokens =
      preprocess(source.file, op->sources, diagnostics, hooks);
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
