// Tokens wait on a stack. Expanding a macro pushes an End token that bears its
// name and then its body, so the macro is disabled until that End is popped.
#include "compiler/frontend/Macros.h"

#include "compiler/frontend/Limits.h"
#include "runtime/support/Text.h"

namespace ds {

bool Macros::parseParameters(std::span<const Token> &line, Macro &macro) {
  size_t at = 1;
  while (at + 1 < line.size() && !macro.isVariadic &&
         (line[at].kind == Token::Word || line[at].is("..."))) {
    macro.isVariadic = line[at].is("...");
    if (!macro.parameters
             .emplace(macro.isVariadic ? "__VA_ARGS__" : line[at].text,
                      macro.parameters.size())
             .second)
      return false;
    if (!line[++at].is(","))
      break;
    ++at;
  }
  if (at >= line.size() || !line[at].is(")") || line[at - 1].is(","))
    return false;
  line = line.subspan(at + 1);
  return true;
}

void Macros::define(std::span<const Token> line) {
  const Token &name = line[0];
  line = line.subspan(1);
  Macro macro;
  macro.takesArguments =
      !line.empty() && line[0].is("(") && !line[0].followsSpace;
  if (macro.takesArguments && !parseParameters(line, macro))
    return diagnostics.error(
        name.location, "a macro's parameters are distinct names, as in (a, b)");
  if (!line.empty() && (line.front().is("##") || line.back().is("##")))
    return diagnostics.error(name.location, "'##' needs a token on each side");
  macro.body.assign(line.begin(), line.end());
  macros[name.text] = std::move(macro);
}

bool Macros::charge(uint64_t tokens, Location location) {
  spentTokens += tokens;
  diagnostics.limit(location, spentTokens, limits::tokens, "token",
                    "macros expand to more");
  return !diagnostics.hasStopped();
}

void Macros::leaveFinishedMacros(Tokens &pending) {
  for (; !pending.empty() && pending.back().kind == Token::End;
       pending.pop_back())
    macros[pending.back().text].isExpanding = false;
}

bool Macros::takeArguments(const Token &name, const Macro &macro,
                           Tokens &pending, std::vector<Tokens> &arguments) {
  pending.pop_back();
  arguments.emplace_back();
  size_t wanted = macro.parameters.size();
  for (size_t open = 0;;) {
    leaveFinishedMacros(pending);
    if (pending.empty()) {
      diagnostics.fatal(name.location, "the arguments of the macro " +
                                           quote(name.text) + " never end");
      return false;
    }
    Token token = pending.back();
    pending.pop_back();
    if (!charge(1, name.location))
      return false;
    if (open == 0 && token.is(")"))
      break;
    open += int(token.is("(")) - int(token.is(")"));
    if (open == 0 && token.is(",") &&
        !(macro.isVariadic && arguments.size() == wanted))
      arguments.emplace_back();
    else
      arguments.back().push_back(token);
  }
  if (wanted == 0 && arguments.size() == 1 && arguments[0].empty())
    arguments.clear();
  if (macro.isVariadic && arguments.size() + 1 == wanted)
    arguments.emplace_back();
  if (arguments.size() != wanted)
    diagnostics.fatal(name.location, "the macro " + quote(name.text) +
                                         " takes " +
                                         plural(wanted, "argument") + ", not " +
                                         std::to_string(arguments.size()));
  return arguments.size() == wanted;
}

Token Macros::respell(const std::string &text, const Token &at) {
  // A pasted token can double in length each time.
  if (!charge(16 + text.size(), at.location))
    return at;
  Tokens tokens = tokenize(sources.file(sources.add({"", text})).text, 0);
  if (tokens.size() != 1) {
    diagnostics.fatal(at.location, quote(text) + " is not one token");
    return at;
  }
  tokens[0].location = at.location;
  return tokens[0];
}

Macros::Tokens Macros::substitute(const Token &name, const Macro &macro,
                                  const std::vector<Tokens> &arguments) {
  const Tokens &body = macro.body;
  auto argumentAt = [&](size_t i) -> const Tokens * {
    auto found = i < body.size() ? macro.parameters.find(body[i].text)
                                 : macro.parameters.end();
    return found == macro.parameters.end() ? nullptr
                                           : &arguments[found->second];
  };
  Tokens result;
  bool leftIsEmpty = true;
  for (size_t i = 0; i < body.size() && !diagnostics.hasStopped(); ++i) {
    bool pastes = body[i].is("##");
    i += pastes && i + 1 < body.size() ? 1 : 0;
    Tokens piece;
    if (body[i].is("#") && argumentAt(i + 1)) {
      std::string text;
      for (const Token &token : *argumentAt(++i))
        text.append(token.followsSpace && !text.empty() ? " " : "")
            .append(token.text);
      piece = {respell('"' + text + '"', name)};
    } else if (!argumentAt(i)) {
      piece = {body[i]};
      piece[0].location = name.location;
    } else if (pastes || (i + 1 < body.size() && body[i + 1].is("##"))) {
      piece = *argumentAt(i);
    } else {
      expand(*argumentAt(i), piece);
    }
    charge(piece.size() + 1, name.location);
    bool joins = pastes && !leftIsEmpty && !piece.empty();
    if (joins)
      result.back() =
          respell(std::string(result.back().text).append(piece[0].text), name);
    result.insert(result.end(), piece.begin() + int(joins), piece.end());
    leftIsEmpty = piece.empty() && (!pastes || leftIsEmpty);
  }
  return result;
}

void Macros::expand(std::span<const Token> input, Tokens &output) {
  if (input.empty() || !charge(input.size(), input[0].location))
    return;
  if (++depth > limits::nesting)
    diagnostics.fatal(input[0].location,
                      "macros are nested deeper than the limit of " +
                          std::to_string(limits::nesting));
  Tokens pending(input.rbegin(), input.rend());
  while (!pending.empty() && !diagnostics.hasStopped()) {
    Token token = pending.back();
    pending.pop_back();
    auto found = token.kind == Token::Word && !token.isFinal
                     ? macros.find(token.text)
                     : macros.end();
    Macro *macro = found == macros.end() ? nullptr : &found->second;
    token.isFinal |= macro && macro->isExpanding;
    if (macro && macro->takesArguments)
      leaveFinishedMacros(pending);

    std::vector<Tokens> arguments;
    if (!macro || token.isFinal ||
        (macro->takesArguments &&
         (pending.empty() || !pending.back().is("(")))) {
      output.push_back(token);
    } else if (!macro->takesArguments ||
               takeArguments(token, *macro, pending, arguments)) {
      Tokens body = substitute(token, *macro, arguments);
      macro->isExpanding = true;
      pending.push_back({.text = token.text});
      pending.insert(pending.end(), body.rbegin(), body.rend());
    }
    leaveFinishedMacros(pending);
  }
  --depth;
}

} // namespace ds
