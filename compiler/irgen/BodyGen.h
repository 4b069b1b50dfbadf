// Generates one body, inlining every call.
//
// All control flow comes out structured. Each construct that can be left early
// has a flag; a jump clears flags, and what follows it is guarded by them.
#pragma once

#include "compiler/irgen/IrGen.h"
#include "dialect/CodeBuilder.h"

#include <map>

namespace ds {

using mlir::Value;

mlir::Type irType(mlir::MLIRContext *context, ScalarType type);
/// The label by which `ds.values` finds a param.
std::string paramLabel(uint32_t service, const std::string &op,
                       std::string_view name);

/// An operator's place in the kernel.
struct OperatorSlot {
  const BoundOperator *bound = nullptr;
  const Operator *op = nullptr; ///< As it was written, or as it was raised.
  uint32_t service = 0;
  uint32_t firstParam = 0;         ///< In its service,
  uint32_t firstFeature = 0;       ///< likewise,
  uint32_t firstKernelFeature = 0; ///< and among all services.
  std::map<const Variable *, uint32_t> arguments;

  /// The variable's place in Image::arguments, which is made at first use.
  uint32_t argumentOf(const Variable &variable, Image &image);
};

class BodyGen : ir::CodeBuilder {
public:
  BodyGen(mlir::Block &block, OperatorSlot &slot, Image &image, Body kind);

  void generate(const Function &function);

private:
  /// An object is an array for each type of scalar in it, all indexed alike.
  using Arrays = llvm::SmallDenseMap<mlir::Type, Value, 2>;

  /// An object, or a part of one.
  struct Place {
    const Type *type = nullptr;
    const Variable *variable = nullptr; ///< Null for a temporary.
    Arrays arrays = Arrays();
    Value offset; ///< In scalars.
    Value record; ///< Of an input, in a `block` body.
  };

  struct Exit {
    enum Kind : uint8_t { Call, Loop, Iteration, Switch };
    Kind kind = Call;
    Place running;
    Place result;       ///< Of a Call.
    unsigned jumps = 0; ///< How many of those generated so far clear the flag.
  };

  // Statements.cpp
  void statement(const Stmt &stmt);
  void sequence(std::span<const Stmt *const> stmts);
  void declareLocals(const Stmt &scope);
  void loop(const Stmt &stmt);
  void countedLoop(const Stmt &stmt);
  void iteration(const Stmt &stmt);
  Value burnFuel(const Stmt &loop);
  void switchOn(const Stmt &stmt);
  void jump(const Stmt &stmt);
  void enter(Exit::Kind kind);
  Place call(const Expr &expr);
  Value choose(Value condition, llvm::function_ref<Value()> then,
               llvm::function_ref<Value()> otherwise);

  // Places.cpp
  Place place(const Expr &expr);
  Place named(const Variable &variable);
  Place element(const Expr &expr);
  Place part(Place whole, const Type *type, uint64_t offset);
  Place allocate(const Type *type, const Variable *variable = nullptr);
  Place allocateFlag(bool value);
  Arrays declareGlobal(const Variable &variable);
  Value load(const Place &from);
  void store(Value value, const Place &to);
  void assignTo(const Place &to, const Expr &value);
  Value checkedRecord(const Expr &index, std::string_view name);
  void check(Value holds, Location location, std::string message, Value value);
  uint32_t addSite(Site::Kind kind, Location location, std::string text);

  // Inputs.cpp
  Value loadInput(const Place &from, const Type &as);
  Value loadField(const std::string &name, const Place &from, Value component,
                  const Type &as);
  Value asDeclared(Value raw, const Type &stored, const Type &declared,
                   const Type &as);
  Value decode(Value raw, const StridedField &field, const Place &from,
               const Type &as);
  Value fieldArgument(Argument::Kind argumentKind, const StridedField &field,
                      const Variable &input, uint32_t position);

  // Expressions.cpp
  void discard(const Expr &expr);
  Value value(const Expr &expr);
  Value condition(const Expr &expr);
  Value assign(const Expr &expr);
  Value arithmetic(Op op, const Type &type, Value a, Value b, Location at);
  Value compare(Op op, const Type &type, Value a, Value b);
  Value convert(Value from, const Type &source, const Type &target);
  Value builtin(const Expr &expr);
  void observe(const Expr &expr);
  /// A number, or the elements of an array, as doubles.
  llvm::SmallVector<Value> reals(const Expr &expr);
  Value math(const Expr &expr);
  Value classify(std::string_view name, Value x);
  Value random();
  Value hash(Value key, Value number);
  void emit(const Expr &expr);
  Value hasStanding(Standing standing);
  void trackingBody(const Stmt &body);
  void scatter(const Expr &call);
  Value next(const Place &counter);

  Value constant(const Type &type, Number number);
  Value truth(bool holds) { return integer(holds, 1); }
  mlir::Type typeOf(const Type &type);
  void locate(Location location);

  mlir::Block &block;
  OperatorSlot &slot;
  const Operator &op;
  Image &image;
  Body kind;

  std::map<const Variable *, Place> places;
  std::map<std::pair<Argument::Kind, std::string>, Value> fieldArguments;
  std::deque<Exit> exits;
  std::optional<Place> fuel;
  Place draws;      ///< Calls of random() so far.
  Place emitted;    ///< Records that a `block` body has appended.
  Place lastRecord; ///< The one that it touched last, to name in a fault.
};

} // namespace ds
