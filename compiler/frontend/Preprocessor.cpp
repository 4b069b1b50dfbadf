#include "compiler/frontend/Preprocessor.h"

#include "compiler/frontend/Limits.h"
#include "compiler/frontend/Macros.h"
#include "compiler/frontend/Parser.h"
#include "runtime/support/Files.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <filesystem>

namespace ds {
namespace {

using Line = std::span<const Token>;
namespace fs = std::filesystem;

/// A definition on each line.
constexpr std::string_view predefinedMacros = R"(INT8_C(n) n
INT16_C(n) n
INT32_C(n) n
INT64_C(n) n##L
INTMAX_C(n) n##L
UINT8_C(n) n
UINT16_C(n) n
UINT32_C(n) n##U
UINT64_C(n) n##UL
UINTMAX_C(n) n##UL
)";
/// Only with <math.h>, as in C, since an operator may want these names itself.
constexpr std::string_view mathMacros = R"(isless(a, b) ((a) < (b))
islessequal(a, b) ((a) <= (b))
isgreater(a, b) ((a) > (b))
isgreaterequal(a, b) ((a) >= (b))
isunordered(a, b) (isnan(a) | isnan(b))
)";

class Preprocessor {
public:
  Preprocessor(const OperatorSource &main,
               std::vector<SourceFile> *diskIncludes, Operator &op,
               Diagnostics &diagnostics)
      : main(main), diskIncludes(diskIncludes), op(op),
        diagnostics(diagnostics), macros(op.sources, diagnostics) {}

  std::vector<Token> run() {
    predefine(predefinedMacros);
    read(main.file, fs::path(main.file.path).filename(), {});
    Location end;
    if (!output.empty())
      end = output.back().location;
    std::erase_if(output, [&](const Token &token) {
      if (token.kind == Token::Invalid)
        diagnostics.error(token.location, explainInvalid(token));
      return token.kind == Token::Invalid;
    });
    output.push_back({.location = end});
    return std::move(output);
  }

private:
  struct Conditional {
    Location location;
    bool isActive = false;
    bool isSettled = false; ///< No later branch may be taken.
    bool sawElse = false;
  };

  struct OpenFile {
    fs::path name; ///< Relative to the operator's folder.
    std::vector<Conditional> conditionals;

    bool isActive() const {
      return conditionals.empty() || conditionals.back().isActive;
    }
  };

  void predefine(std::string_view lines) {
    while (!lines.empty()) {
      std::string_view line = lines.substr(0, lines.find('\n') + 1);
      std::vector<Token> tokens = tokenize(line, 0);
      if (!macros.isDefined(tokens[0].text))
        macros.define(tokens);
      lines.remove_prefix(line.size());
    }
  }

  void read(const SourceFile &source, const fs::path &name, Location from) {
    uint32_t index = op.sources.add(source);
    // Even an empty file costs something, which bounds how many are read.
    readBytes += std::max<size_t>(source.text.size(), 256);
    if (!diagnostics.limit(from, readBytes, limits::sourceBytes, "byte",
                           "the source is longer"))
      return;
    if (source.text.starts_with("\xFF\xFE") ||
        source.text.starts_with("\xFE\xFF"))
      return diagnostics.fatal({index, 0},
                               "this file is UTF-16; save it as UTF-8");
    if (source.text.find('\0') != std::string::npos)
      return diagnostics.fatal(
          {index, 0}, "this file holds a zero byte, so it is not UTF-8 text");

    std::vector<Token> tokens = tokenize(op.sources.file(index).text, index);
    OpenFile file{name};
    for (Line rest = tokens; !rest.empty() && !diagnostics.hasStopped();) {
      bool isDirective = rest[0].is("#");
      auto end =
          std::find_if(rest.begin() + 1, rest.end(), [&](const Token &t) {
            return t.startsLine && (isDirective || t.is("#"));
          });
      Line part(rest.begin(), end);
      rest = rest.subspan(part.size());
      if (isDirective && part.size() > 1)
        directive(file, part[1], part.subspan(2));
      else if (!isDirective && file.isActive())
        macros.expand(part, output);
    }
    if (!file.conditionals.empty())
      diagnostics.error(file.conditionals.back().location,
                        "this conditional has no '#endif'");
  }

  void directive(OpenFile &file, const Token &name, Line line) {
    if (name.is("if") || name.is("ifdef") || name.is("ifndef")) {
      bool isReached = file.isActive();
      bool holds = isReached && condition(name, line);
      file.conditionals.push_back({name.location, holds, holds || !isReached});
    } else if (name.is("elif") || name.is("else") || name.is("endif")) {
      continueConditional(file, name, line);
    } else if (!file.isActive()) {
      return;
    } else if (name.is("define")) {
      if (hasName(name, line))
        macros.define(line);
    } else if (name.is("undef")) {
      if (hasName(name, line))
        macros.undefine(line[0].text);
    } else if (name.is("include")) {
      include(file, name, line);
    } else if (name.is("pragma")) {
      if (!line.empty() && line[0].is("once"))
        readOnce.insert(file.name);
      else
        diagnostics.warning(name.location, "this '#pragma' is ignored");
    } else if (name.is("error")) {
      diagnostics.error(name.location, "#error " + quote(spell(line, " ")));
    } else {
      std::string hint = didYouMean(name.text, {"define", "undef", "include",
                                                "ifdef", "ifndef", "endif"});
      diagnostics.error(name.location,
                        "unknown directive " + quote(name.text) +
                            (hint.empty() ? "; comments start with //" : hint));
    }
  }

  void continueConditional(OpenFile &file, const Token &name, Line line) {
    if (file.conditionals.empty() ||
        (file.conditionals.back().sawElse && !name.is("endif")))
      return diagnostics.error(name.location, "'#" + std::string(name.text) +
                                                  "' has no '#if' to continue");
    if (name.is("endif"))
      return file.conditionals.pop_back();
    Conditional &open = file.conditionals.back();
    open.sawElse = name.is("else");
    open.isActive = !open.isSettled && (open.sawElse || condition(name, line));
    open.isSettled |= open.isActive;
  }

  bool condition(const Token &name, Line line) {
    if (name.text.ends_with("def"))
      return hasName(name, line) &&
             macros.isDefined(line[0].text) == name.is("ifdef");
    auto truth = [](bool holds, Location location) {
      return Token{.kind = Token::Number,
                   .text = holds ? "1L" : "0L",
                   .location = location};
    };
    std::vector<Token> resolved, expanded;
    for (size_t i = 0; i < line.size(); ++i) {
      resolved.push_back(line[i]);
      if (!line[i].is("defined") || i + 1 == line.size())
        continue;
      bool bracketed =
          i + 3 < line.size() && line[i + 1].is("(") && line[i + 3].is(")");
      resolved.back() = truth(
          macros.isDefined(line[i + (bracketed ? 2 : 1)].text), name.location);
      i += bracketed ? 3 : 1;
    }
    macros.expand(resolved, expanded);
    for (Token &token : expanded)
      if (token.kind == Token::Word)
        token = truth(token.is("true"), token.location);
    expanded.push_back({.location = name.location});
    return Parser(std::move(expanded), op, diagnostics)
        .parseDirectiveCondition();
  }

  void include(const OpenFile &file, const Token &name, Line line) {
    if (!line.empty() && line[0].is("<")) {
      static const std::vector<std::string> builtIn = {
          "<float.h>",   "<inttypes.h>", "<limits.h>", "<math.h>",
          "<stdbool.h>", "<stddef.h>",   "<stdint.h>", "<stdlib.h>"};
      if (std::ranges::count(builtIn, spell(line, "")) == 0)
        diagnostics.error(line[0].location,
                          quote(spell(line, "")) +
                              " is not available; the built-in headers are " +
                              join(builtIn));
      if (spell(line, "") == "<math.h>")
        predefine(mathMacros);
      return;
    }
    if (line.size() != 1 || line[0].kind != Token::String)
      return diagnostics.fatal(name.location,
                               !line.empty() && line[0].kind == Token::Invalid
                                   ? explainInvalid(line[0])
                                   : "expected \"FILE\" after '#include'");
    Location at = line[0].location;
    fs::path wanted = (file.name.parent_path() /
                       line[0].text.substr(1, line[0].text.size() - 2))
                          .lexically_normal();
    if (readOnce.contains(wanted))
      return;
    if (includeDepth == limits::includeDepth)
      return diagnostics.fatal(at,
                               "includes are nested deeper than the limit of " +
                                   std::to_string(limits::includeDepth));
    Expected<std::string> text = readInclude(wanted);
    if (!text)
      return diagnostics.fatal(at, text.error().message);
    ++includeDepth;
    read({fs::path(main.file.path).parent_path() / wanted, std::move(*text)},
         wanted, at);
    --includeDepth;
  }

  /// `name` is relative to the operator's folder.
  Expected<std::string> readInclude(const std::string &name) {
    const std::vector<SourceFile> *earlier = diskIncludes;
    for (const std::vector<SourceFile> *files : {&main.includes, earlier}) {
      if (!files)
        continue;
      auto found = std::ranges::find(*files, name, &SourceFile::path);
      if (found != files->end())
        return found->text;
    }
    fs::path path = fs::path(main.directory) / name;
    std::error_code failure;
    // A pipe or a device might never end.
    if (!diskIncludes || !fs::is_regular_file(path, failure))
      return Error{"cannot include " + quote(path.string()) + ": " +
                   (failure ? failure.message() : "it is not a file")};
    Expected<std::string> text = readFile(path, limits::sourceBytes);
    if (text)
      diskIncludes->push_back({name, *text});
    return text;
  }

  bool hasName(const Token &directive, Line line) {
    if (!line.empty() && line[0].kind == Token::Word)
      return true;
    diagnostics.error(directive.location,
                      !line.empty() && line[0].kind == Token::Invalid
                          ? explainInvalid(line[0])
                          : "expected a macro's name");
    return false;
  }

  static std::string spell(Line line, std::string_view separator) {
    std::vector<std::string> words;
    for (const Token &token : line)
      words.emplace_back(token.text);
    return join(words, separator);
  }

  const OperatorSource &main;
  std::vector<SourceFile> *diskIncludes;
  Operator &op;
  Diagnostics &diagnostics;
  Macros macros;
  std::vector<Token> output;
  std::set<fs::path> readOnce;
  uint64_t readBytes = 0;
  uint64_t includeDepth = 0;
};

} // namespace

std::vector<Token> preprocess(const OperatorSource &source,
                              std::vector<SourceFile> *diskIncludes,
                              Operator &op, Diagnostics &diagnostics) {
  return Preprocessor(source, diskIncludes, op, diagnostics).run();
}

} // namespace ds
