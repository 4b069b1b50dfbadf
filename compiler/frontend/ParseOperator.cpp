// The declarations and bodies that make a file an operator.
#include "compiler/frontend/Limits.h"
#include "compiler/frontend/Parser.h"
#include "runtime/support/Text.h"

#include <algorithm>

namespace ds {

/// The type of `input.x` depends on the main body, which may come last.
void Parser::findForm() {
  int braces = 0;
  for (size_t i = 0; i + 1 < tokens.size(); ++i) {
    braces += int(tokens[i].is("{")) - int(tokens[i].is("}"));
    if (braces != 0 ||
        (i > 0 && (tokens[i - 1].is("struct") || tokens[i - 1].is("enum"))))
      continue;
    if (tokens[i].is("record") && tokens[i + 1].is("{"))
      return;
    if (tokens[i].is("block") && tokens[i + 1].is("{"))
      op.form = Form::Block;
    else if (tokens[i].is("sample") && tokens[i + 1].is(":"))
      op.form = Form::Sample;
    else if (tokens[i].is("filter") && tokens[i + 1].is(":"))
      op.form = Form::Filter;
    if (op.form != Form::Record)
      return;
  }
}

// file = top-level*
void Parser::parseFile() {
  findForm();
  while (!atEnd()) {
    size_t start = cursor;
    parseTopLevel();
    recover(start);
  }
}

// top-level = ("input" | "output") fields | "param" params
//           | "feature" features | body | declaration
void Parser::parseTopLevel() {
  const Token &word = peek();
  bool opens = peek(1).is("{");
  if (accept(";") || parseStaticAssert())
    return;
  if (word.is("input") || word.is("output"))
    return parseFields(take().is("input"));
  if (accept("param"))
    return parseParams();
  if (accept("feature"))
    return parseFeatures();
  if ((opens && (word.is("record") || word.is("block"))) ||
      (peek(1).is(":") && (word.is("sample") || word.is("filter"))))
    return parseBody(op.main, voidType());
  if (word.is("specialize"))
    return parseBody(op.specialize, voidType());
  if (word.is("schedule"))
    return parseBody(op.schedule, boolType());
  if (startsType())
    return parseDeclaration();

  if (word.is("record") || word.is("block")) {
    take();
    return expected("'{'");
  }
  syntaxError("expected a declaration or a body, not " + quote(word.text) +
              suggest(word.text, {"input", "output", "param", "feature",
                                  "record", "block", "specialize", "schedule",
                                  "double", "float", "const", "struct"}));
}

bool Parser::requireNumbers(const Declarator &declarator, const char *what) {
  if (!requireComplete(declarator))
    return false;
  if (!declarator.type->innermost().isScalar())
    diagnostics.error(declarator.location,
                      std::string(what) +
                          " must be a number or an array of numbers");
  return declarator.type->innermost().isScalar();
}

// fields = "{" (mark? specifiers declarator ("," declarator)* ";")* "}"
// mark = "attr" | "converted"
void Parser::parseFields(bool isInput) {
  expect("{");
  while (!atEnd() && !peek().is("}")) {
    size_t start = cursor;
    Variable::Kind kind = isInput ? Variable::Input : Variable::Output;
    if (peek().is("attr") && !isInput)
      syntaxError("an operator cannot write attributes");
    if (accept("attr"))
      kind = Variable::Attribute;
    bool isConverted = !isInput && !startsType() && accept("converted");
    size_t earlierOutputs = op.outputs.size();
    const Type *base = parseSpecifiers().type;
    do
      declareField(kind, parseDeclarator(base));
    while (accept(","));
    for (Variable *output : std::span(op.outputs).subspan(earlierOutputs))
      output->isConverted = isConverted;
    expect(";");
    recover(start);
  }
  expect("}");
}

void Parser::declareField(Variable::Kind kind, const Declarator &declarator) {
  if (declarator.name.empty())
    return;
  const Type *type =
      requireNumbers(declarator, "a field") ? declarator.type : invalidType();
  bool isOutput = kind == Variable::Output;
  Location at = declarator.location;
  if (isOutput ? findNamed(op.outputs, declarator.name) != nullptr
               : findNamed(op.inputs, declarator.name) ||
                     findNamed(op.attributes, declarator.name))
    return diagnostics.error(at,
                             quote(declarator.name) + " is already declared");
  if (isOutput && declarator.name == "ds")
    diagnostics.error(at, "the field name 'ds' is reserved");
  if (kind == Variable::Attribute && type->innermost().isBool)
    diagnostics.error(at, "an attribute cannot be a bool; use uint8_t");
  uint64_t &components = isOutput ? outputComponents : inputComponents;
  components += kind == Variable::Attribute ? 1 : type->scalars;
  diagnostics.limit(at, components, limits::components, "component",
                    "these fields have more");

  if (op.isFlat() && kind != Variable::Attribute)
    type = sema.arrayOf(at, &type->innermost(), 0);
  else if (op.form == Form::Block && kind == Variable::Input)
    type = sema.arrayOf(at, type, 0);
  std::vector<Variable *> &list = kind == Variable::Input ? op.inputs
                                  : isOutput              ? op.outputs
                                                          : op.attributes;
  list.push_back(&sema.newVariable(kind, declarator.name, at, type));
  list.back()->index = list.size() - 1;
  if (op.isFlat() && kind != Variable::Attribute &&
      (list.size() > 1 || (isOutput && op.form == Form::Sample)))
    diagnostics.error(at, "'sample' and 'filter' work on their one field; to "
                          "use others, write a 'block' body");
}

// params = specifiers param ("," param)* ";"
// param  = declarator ("=" initializer)?
void Parser::parseParams() {
  const Type *base = parseSpecifiers().type;
  do {
    Declarator declarator = parseDeclarator(base);
    Variable &param = sema.newVariable(Variable::Param, declarator.name,
                                       declarator.location, declarator.type);
    Expr initializer;
    if (accept("="))
      initializer = parseInitializer(param);
    declarator.type = param.type;
    if (!requireNumbers(declarator, "a param"))
      param.type = invalidType();
    else
      makeConstant(param, initializer, true);
    param.index = op.params.size();
    op.params.push_back(&param);
    declare(param.name, {param.location, &param});
  } while (accept(","));
  expect(";");
}

// features = ("moments" | "histogram" | "quantiles") feature ("," feature)* ";"
void Parser::parseFeatures() {
  const std::vector<std::string> kinds = {"moments", "histogram", "quantiles"};
  auto found = std::ranges::find(kinds, peek().text);
  if (found == kinds.end())
    return syntaxError("expected 'moments', 'histogram' or 'quantiles'" +
                       didYouMean(peek().text, kinds));
  take();
  do
    parseFeature(FeatureKind(found - kinds.begin()));
  while (accept(","));
  expect(";");
}

// feature = name dimensions range?
void Parser::parseFeature(FeatureKind kind) {
  Declarator declarator = parseDeclarator(featureType());
  Variable &variable = sema.newVariable(
      Variable::Feature, declarator.name, declarator.location,
      requireComplete(declarator) ? declarator.type : invalidType());
  variable.index = op.features.size();
  op.features.push_back(
      {&variable,
       {op.name, std::string(variable.name), kind, variable.type->shape()}});
  declare(variable.name, {variable.location, &variable});
  if (kind == FeatureKind::Histogram)
    parseRange(variable);

  Feature &feature = op.features.back().empty;
  uint64_t elements = variable.type->scalars;
  auto charge = [&](uint64_t &total, uint64_t more, uint64_t limit,
                    const char *noun) {
    total += more;
    diagnostics.limit(variable.location, total, limit, noun,
                      "the operator has more");
  };
  charge(featureElements, elements, limits::featureElements, "feature");
  charge(sketches, kind == FeatureKind::Quantiles ? elements : 0,
         limits::sketches, "quantile feature");
  charge(histogramBins, elements * feature.bins, limits::histogramBins, "bin");
  if (!diagnostics.hasStopped())
    feature.elements.resize(elements);
}

// range = "(" constant "," assignment "," assignment ")"
void Parser::parseRange(Variable &variable) {
  if (!accept("("))
    return expected("the histogram's '(bins, lo, hi)'");
  if (!op.ranges) {
    op.ranges = &op.functions.emplace_back(Function{"ranges"});
    op.ranges->body = rangeStatements =
        &newStmt(Stmt::Compound, variable.location);
  }
  Location at = peek().location;
  int64_t bins = parseIntegerConstant("the number of bins").value_or(1);
  if (bins < 1 || uint64_t(bins) > limits::histogramBins)
    diagnostics.error(at, "a histogram has from 1 to " +
                              plural(limits::histogramBins, "bin"));
  else
    op.features.back().empty.bins = bins;

  sema.function = op.ranges;
  scopes.push_back({.owner = rangeStatements});
  Expr range{.kind = Expr::BuiltinCall,
             .type = voidType(),
             .location = variable.location,
             .builtin = Builtin::Range,
             .name = "range",
             .variable = &variable};
  for (int bound = 0; bound < 2; ++bound) {
    expect(",");
    range.operands.push_back(sema.cast(at, parseAssignment(), doubleType()));
  }
  expect(")");
  append(sema.make(std::move(range)));
  scopes.pop_back();
  sema.function = nullptr;
}

void Parser::declareFlatField(const Token &name) {
  for (auto [kind, list] : {std::pair{Variable::Input, &op.inputs},
                            {Variable::Output, &op.outputs}}) {
    if (list->empty())
      list->push_back(&sema.newVariable(
          kind, name.text, name.location,
          sema.arrayOf(name.location, scalarType(flatType), 0)));
    else if (list->front()->name != name.text)
      diagnostics.error(
          list->front()->location,
          "this body works on " + quote(name.text) +
              " alone; to use other fields, write a 'block' body");
  }
  for (std::string_view counter : {"i", "j"}) {
    Variable &variable =
        sema.newVariable(Variable::Local, counter, name.location, longType());
    variable.isUsed = true;
    scopes.back().owner->locals.push_back(&variable);
    declare(counter, {name.location, &variable});
  }
}

// body = ("record" | "block" | "specialize" | "schedule") compound
//      | ("sample" | "filter") ":" name ":" compound
void Parser::parseBody(Function *&slot, const Type *result) {
  const Token &keyword = take();
  if (slot) {
    diagnostics.error(keyword.location, "the operator already has a " +
                                            quote(slot->name) + " body");
    diagnostics.note(slot->location, "it is here");
    isPanicking = true;
    return;
  }
  slot = &op.functions.emplace_back(
      Function{keyword.text, keyword.location, result});
  Stmt &outer = newStmt(Stmt::Compound, keyword.location);
  slot->body = &outer;
  sema.function = slot;
  scopes.push_back({.owner = &outer});
  if (&slot == &op.main && op.isFlat()) {
    expect(":");
    declareFlatField(expectName("a field's name"));
    expect(":");
  }
  if (!peek().is("{"))
    expected("'{'");
  outer.children.push_back(parseStatement());
  scopes.pop_back();
  sema.function = nullptr;
}

} // namespace ds
