// A checked operator. Every expression has a type, and every conversion is an
// explicit Cast, so neither back end needs to know C's rules for them.
#pragma once

#include "compiler/frontend/Diagnostics.h"
#include "compiler/frontend/Number.h"

#include <memory>

namespace ds {

struct Expr;
struct Function;
struct Stmt;

/// The kinds of code in an operator, as bits of a set.
enum Body : uint8_t {
  RecordBody = 1,
  BlockBody = 2, ///< Also `sample` and `filter`.
  SpecializeBody = 4,
  ScheduleBody = 8,
  RangeBody = 16, ///< The bounds of histograms.
  DataBodies = RecordBody | BlockBody,
  AnyBody = 31
};

struct Variable {
  enum Kind : uint8_t {
    Local,
    Reference, ///< An array parameter: it names the caller's array.
    Constant,
    Param,
    Attribute,
    /// In a `block` body its type has an outer dimension, over the records.
    Input,
    Output,
    Feature,
    Statistic, ///< Such as `mean`, over every element of `feature`.
    History, ///< A statistic at earlier steps; one of the operator's `params`.
    Request  ///< What a `schedule` body is told.
  };

  Kind kind = Local;
  std::string_view name;
  Location location;
  const Type *type = nullptr;
  bool isConst = false;
  bool isUsed = false;
  bool isConverted = false;   ///< An Output that means what its input did.
  uint32_t writes = 0;        ///< Assignments in the source, so far.
  uint32_t index = 0;         ///< Among the operator's variables of this kind.
  std::vector<Number> values; ///< Of a Constant, a Param or a History.
  const Variable *feature = nullptr;
  /// For the Feature that previous() makes: how many steps back it is.
  uint32_t distance = 0;
  std::optional<Recalled> recalls; ///< Of a History.
  /// For the Input that neighbor() makes: the one that it shifts, and how far.
  const Variable *centre = nullptr;
  std::vector<int64_t> shift;

  /// An Input that first() makes has a centre, and is not shifted. Its name is
  /// that of the field which the driver supplies.
  bool isFirstValue() const { return centre && shift.empty(); }
};

enum class Builtin : uint8_t {
  Math, ///< Expr::name is the function's name for doubles.
  Emit,
  Marshal, ///< Appends its operand to the result of a `sample` body.
  Observe,
  Quantile,
  Signal,
  Range, ///< Sets the bounds of the histogram Expr::variable.
  Random,
  Hash,
  Step,
  Rank,
  Index,
  ElementCount
};

/// Operands are evaluated from left to right.
struct Expr {
  enum Kind : uint8_t {
    Invalid,
    Constant,
    Name,
    Index,
    Member,
    Unary,
    Binary,
    Conditional,
    Comma,
    Cast,
    /// With an `op`, the old value is converted to `operationType`, combined
    /// with the second operand, and converted back.
    Assign,
    /// Stores each operand at its offset in `variable`, and names the variable.
    Initialize,
    Call,
    BuiltinCall
  };

  Kind kind = Invalid;
  const Type *type = invalidType();
  Location location;
  std::vector<const Expr *> operands;
  Op op = Op::None;
  Builtin builtin = Builtin::Math;
  bool yieldsOldValue = false; ///< As `i++` does.
  bool isParenthesized = false;
  uint32_t depth = 1;
  Number value;
  std::string_view name;
  std::vector<uint64_t> offsets; ///< In scalars; a Member has one.
  const Type *operationType = nullptr;
  Variable *variable = nullptr;
  Function *function = nullptr;

  const Expr &operator[](size_t i) const { return *operands[i]; }
  bool is(Builtin which) const {
    return kind == BuiltinCall && builtin == which;
  }
  /// The variable that this is, or is a part of; null for other values.
  Variable *root() const;
};

/// A loop whose counter takes values that are known beforehand.
struct Counting {
  const Variable *counter = nullptr;
  int64_t first = 0;
  int64_t step = 0;
  uint64_t trips = 0;
};

struct Stmt {
  enum Kind : uint8_t {
    Expression,
    Compound,
    If,     ///< `children` are the branches.
    Loop,   ///< `children` is the body. A `for` is a Compound around one.
    Switch, ///< `children` are its statements, and `cases` point into them.
    Break,
    Continue,
    Return
  };

  struct Case {
    std::optional<int64_t> value; ///< None for `default`.
    size_t child = 0;
  };

  Kind kind = Compound;
  Location location;
  const Expr *expr = nullptr; ///< The value or the condition, if any.
  const Expr *step = nullptr;
  bool testsFirst = true;
  std::optional<Counting> counting;
  std::vector<const Stmt *> children;
  std::vector<Case> cases;
  std::vector<const Variable *> locals; ///< Zeroed when the scope is entered.

  /// Of a Loop, as in the common `do { ... } while (0)`.
  bool neverRepeats() const {
    return expr && expr->kind == Expr::Constant && !expr->value.isTrue();
  }
};

/// A function or a body.
struct Function {
  /// Something that only some bodies may do.
  struct Use {
    Location location;
    uint8_t bodies = AnyBody;
    std::string message;
  };

  std::string_view name;
  Location location;
  const Type *result = voidType();
  std::vector<Variable *> parameters;
  const Stmt *body = nullptr;
  std::vector<Use> uses;
  /// The most loop iterations that one call can make; saturates.
  uint64_t iterations = 0;
};

/// How an operator's main body is spelled.
enum class Form : uint8_t { Record, Block, Sample, Filter };

struct FeatureDeclaration {
  Variable *variable = nullptr;
  Feature empty;
};

struct Operator {
  std::string name;
  Sources sources;
  std::string warnings;

  Form form = Form::Record;
  Function *main = nullptr;
  Function *specialize = nullptr;
  Function *schedule = nullptr;
  Function *ranges = nullptr;
  std::vector<Variable *> inputs, attributes, outputs, params;
  std::vector<FeatureDeclaration> features;

  // These own the tree.
  std::deque<std::string> names;
  std::deque<Type> types;
  std::deque<Variable> variables;
  std::deque<Expr> exprs;
  std::deque<Stmt> stmts;
  std::deque<Function> functions;

  bool isFlat() const { return form == Form::Sample || form == Form::Filter; }
  /// One record's part of an input or an output.
  Field fieldOf(const Variable &variable) const;
  ParamSet initialParams() const;
  /// Tells this operator's random() from that of others in its chain.
  uint64_t randomKey() const;
};

/// Null if there is none.
Variable *findNamed(const std::vector<Variable *> &list, std::string_view name);

/// "T/(0, 1)". No field has such a name.
std::string neighborName(const std::string &field,
                         const std::vector<int64_t> &shift);

/// "T", for that and for "T" itself.
std::string centreName(const std::string &name);

/// Calls `visit` on an expression and then on all that it contains.
void walk(const Expr &expr, const std::function<void(const Expr &)> &visit);
void walk(const Stmt &stmt, const std::function<void(const Expr &)> &visit);

/// Where a part of a variable lies in it, in scalars, if that is constant.
std::optional<uint64_t> constantOffset(const Expr &expr);
/// The value of a constant expression; otherwise nothing.
std::optional<Number> evaluateConstant(const Expr &expr);

/// The tree as indented text, for `dsc --emit=ast`.
std::string dump(const Operator &op);

} // namespace ds
