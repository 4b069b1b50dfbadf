// A recursive-descent parser with a function for each rule of the grammar.
//
// After a syntax error the parser panics: every token reads as End, so each
// rule returns at once, until a statement or declaration skips to its end and
// carries on.
#pragma once

#include "compiler/frontend/Lexer.h"
#include "compiler/frontend/Sema.h"

#include <unordered_map>

namespace ds {

class Parser {
public:
  /// `flatType` is the stored type of a `sample` or `filter` body's field.
  Parser(std::vector<Token> tokens, Operator &op, Diagnostics &diagnostics,
         ScalarType flatType = ScalarType::F64);

  void parseFile();
  /// The whole input as the condition of an `#if`.
  bool parseDirectiveCondition();

private:
  /// What a name means: one of these is set.
  struct Symbol {
    Location location;
    Variable *variable = nullptr;
    Function *function = nullptr;
    const Type *type = nullptr;
    bool typeIsConst = false;
    std::optional<int64_t> enumerator;
  };

  struct Scope {
    std::unordered_map<std::string_view, Symbol> names;
    std::unordered_map<std::string_view, const Type *> tags;
    Stmt *owner = nullptr; ///< Holds the variables declared here.
  };

  struct Specifiers {
    const Type *type = invalidType();
    bool isConst = false;
    bool isTypedef = false;
    bool isStatic = false;
  };

  struct Declarator {
    std::string_view name;
    Location location;
    const Type *type = nullptr;
  };

  /// Counts one level of recursion for as long as it lives.
  class Nested {
  public:
    explicit Nested(Parser &parser);
    ~Nested() { --parser.nesting; }

  private:
    Parser &parser;
  };

  // Parser.cpp
  const Token &peek(size_t ahead = 0) const;
  const Token &take();
  bool accept(std::string_view spelling);
  void expect(std::string_view spelling);
  Token expectName(std::string_view what);
  bool atEnd() const { return peek().kind == Token::End; }
  void syntaxError(const std::string &message);
  void expected(std::string_view what);
  void recover(size_t start);
  const Symbol *lookup(std::string_view name) const;
  void declare(std::string_view name, const Symbol &symbol);
  std::string suggest(std::string_view name,
                      std::vector<std::string> others) const;
  static bool isReserved(std::string_view word);

  // ParseOperator.cpp
  void findForm();
  void parseTopLevel();
  void parseFields(bool isInput);
  void declareField(Variable::Kind kind, const Declarator &declarator);
  void parseParams();
  void parseFeatures();
  void parseFeature(FeatureKind kind);
  void parseRange(Variable &variable);
  void parseBody(Function *&slot, const Type *result);
  void declareFlatField(const Token &name);
  bool requireNumbers(const Declarator &declarator, const char *what);

  // ParseTypes.cpp
  bool startsType(size_t ahead = 0) const;
  Specifiers parseSpecifiers();
  const Type *parseTagged();
  const Type *parseStructBody(std::string_view tag);
  void parseEnumBody();
  /// In a parameter list, those so far; elsewhere null.
  using Parameters = const std::vector<Variable *> *;
  Declarator parseDeclarator(const Type *base, bool needsName = true,
                             Parameters earlier = nullptr);
  const Type *parseDimensions(const Type *element,
                              Parameters earlier = nullptr);
  void skipParameterSize(const std::vector<Variable *> &earlier);
  const Type *parseTypeName();
  std::optional<int64_t> parseIntegerConstant(const char *what);
  bool requireComplete(const Declarator &declarator);

  // ParseDeclarations.cpp
  void parseDeclaration();
  void parseVariable(const Specifiers &specifiers, Declarator declarator);
  void parseFunction(const Declarator &head);
  std::vector<Variable *> parseParameters();
  Expr parseInitializer(Variable &variable);
  void parseInitialValue(Expr &into, const Type *type, uint64_t offset);
  uint64_t parseInitialList(Expr &into, const Type *type, uint64_t offset,
                            bool isBraced);
  bool parseDesignator(const Type *type, uint64_t &position);
  void parseInnerDesignators(Expr &into, const Type *type, uint64_t offset);
  bool parseStaticAssert();
  bool isDefinedBelow(std::string_view name);
  bool makeConstant(Variable &variable, const Expr &initializer, bool must);

  // ParseStatements.cpp
  Stmt &newStmt(Stmt::Kind kind, Location location);
  void append(const Expr *expr);
  void parseItems(Stmt &owner);
  void parseItem(Stmt &owner);
  const Stmt *parseSubstatement();
  const Stmt *parseStatement();
  const Stmt *parseIf();
  const Stmt *parseLoop();
  const Stmt *parseFor();
  void unroll(const Stmt &loop, size_t bodyStart, Stmt &outer);
  const Stmt *parseLoopBody();
  const Stmt *parseSwitch();
  void parseCase(Stmt &owner);
  const Stmt *parseJump();
  const Expr *parseCondition();

  // ParseExpressions.cpp
  const Expr *parseExpression();
  const Expr *parseAssignment();
  const Expr *parseConditional();
  const Expr *parseBinary(int leastPrecedence);
  const Expr *parseUnary();
  const Expr *parseCast();
  const Expr *parseSizeof();
  const Expr *parsePostfix(const Expr *expr);
  const Expr *parsePrimary();
  const Expr *parseName();
  const Expr *parseField(const Token &side);
  const Expr *parseCall(const Token &name, const Symbol *symbol);
  const Expr *parseSignal(const Token &name);
  const Expr *undeclared(const Token &name);

  std::vector<Token> tokens;
  size_t cursor = 0;
  bool isPanicking = false;
  uint64_t nesting = 0;

  Operator &op;
  Diagnostics &diagnostics;
  Sema sema;
  ScalarType flatType;
  std::deque<Scope> scopes;
  unsigned openLoops = 0;
  unsigned openSwitches = 0;
  uint64_t unrolledTrips = 0;
  std::set<std::pair<const Stmt *, std::optional<int64_t>>> caseLabels;
  /// An initializer's value that was read before its place was known.
  const Expr *pendingValue = nullptr;
  /// The names of the file's function definitions, once they are needed.
  std::optional<std::set<std::string_view>> definedFunctions;
  uint64_t globalScalars = 0;
  uint64_t inputComponents = 0, outputComponents = 0;
  uint64_t featureElements = 0, sketches = 0, histogramBins = 0;
  Stmt *rangeStatements = nullptr;
};

inline constexpr const char *noPointers =
    "there are no pointers; pass an array (as in 'double v[3]'), or return a "
    "struct";

} // namespace ds
