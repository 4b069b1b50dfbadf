// Builds the body of one kernel function. A value is a scalar if it is the same
// for all the records that run together, and otherwise a vector with a lane for
// each; the helpers here take either, so one lowering serves every width.
#pragma once

#include "abi/Isa.h"
#include "abi/KernelAbi.h"
#include "dialect/CodeBuilder.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/IR/IRMapping.h"

#include <map>

namespace ds::ir {

/// What the functions of a module need of their driver.
struct Resources {
  uint64_t scratchBytes = 0;
  uint64_t tallies = 0;
  unsigned globals = 0;
};

/// The addresses that a `ds.selection` becomes.
struct Selection {
  /// A byte for each group, with a bit for each record kept; null if nothing is
  /// gathered.
  Value masks;
  Value size; ///< Their number.
};

/// Where in the scratch area a service's `ds.scatter` ops leave a tile's terms.
struct Terms {
  /// Each has a word for each record of each share.
  uint64_t keys = 0, weights = 0;
  SmallVector<uint64_t> values;
  /// Unless all terms count: the places and the keys of those that do.
  uint64_t places = 0, listedKeys = 0;
  /// Words. The last two say how many terms are yet to be added.
  uint64_t sharesUsed = 0, pending = 0, pendingListed = 0;
  Value counted; ///< The address of the number of records that have a weight.
};

class Emitter : public CodeBuilder {
public:
  /// Starts the function that replaces `source`, and sets the place inside it.
  Emitter(FunctionOp source, Isa vectors, unsigned lanes, Resources &resources,
          StringRef suffix = "");

  /// What a value of `source` has become. An absent operand stays absent.
  Value in(Value old) const { return old ? mapping.lookup(old) : Value(); }
  SmallVector<Value> in(ValueRange olds) const;
  Value maskOf(MaskedOp op) {
    return op.getMask() ? in(op.getMask()) : integer(1, 1);
  }

  /// An elementwise op on operands of either shape.
  template <class OpType>
  Value apply(Value a, Value b) {
    Value wide = shapedLike(a, b);
    return createOrFold<OpType>(wide, shapedLike(b, wide));
  }
  Value add(Value a, Value b) { return apply<arith::AddIOp>(a, b); }
  Value subtract(Value a, Value b) { return apply<arith::SubIOp>(a, b); }
  Value multiply(Value a, Value b) { return apply<arith::MulIOp>(a, b); }
  Value both(Value a, Value b) { return apply<arith::AndIOp>(a, b); }
  Value compare(arith::CmpIPredicate predicate, Value a, Value b);
  Value compare(arith::CmpFPredicate predicate, Value a, Value b);
  Value select(Value test, Value a, Value b);
  Value negate(Value mask);
  template <class OpType>
  Value convert(Value value, Type element) {
    return make<OpType>(typeLike(element, value), value);
  }
  Value intrinsic(StringRef name, Type result, ValueRange arguments);
  /// Calls a function of the math library; `name` is without its prefix.
  Value callImport(const Twine &name, Type result, ValueRange arguments);

  Value real(double value);
  /// `index` if it is below `size`, else 0. Every address goes through this.
  Value confine(Value index, Value size);

  static bool isVector(Value value) { return isa<VectorType>(value.getType()); }
  Type widen(Type element) const;
  Type typeLike(Type element, Value model) const;
  Value spread(Value value);
  Value shapedLike(Value value, Value model);
  Value lane(Value value, unsigned index);
  Value fromLanes(function_ref<Value(unsigned)> compute);
  /// 0, 1, ... across the lanes.
  Value laneNumbers(unsigned bits = 64);
  /// An integer of maskWidth() bits, with one for each lane.
  Value maskBits(Value mask);
  unsigned maskWidth() const { return std::max(lanes, 8U); }
  /// The same as an i64, and how many of those are set.
  Value wideBits(Value mask);
  Value countBits(Value bits);
  Value any(Value mask);
  /// Lanes of `a` and then `b`, from `first` on.
  Value slice(Value a, Value b, int64_t first, int64_t count);

  /// For a test that seldom holds: its code is kept out of the way.
  void rarely(Value test, function_ref<void()> then,
              function_ref<void()> otherwise = nullptr);
  void repeat(Value first, Value end, int64_t step,
              function_ref<void(Value)> body);

  using Routine = function_ref<Value(Emitter &, ValueRange)>;
  /// Emits `routine` here, or with `outlines` a call of one function for all
  /// that have this name and these types. It must use no other value.
  Value outline(const Twine &name, ValueRange arguments, Routine routine);

  /// Runs `body` on each group that no sieve has struck, with tileOffset set.
  void forEachGroup(function_ref<void()> body);
  /// Strikes the groups for which `body` returns false.
  void sift(function_ref<Value()> body);
  bool isSifted() const { return groupsLeft != nullptr; }
  /// False in the padding after the last record.
  Value liveLanes();
  /// Runs `test` on each group of the tile until it holds; returns if it did.
  Value search(function_ref<Value(Value)> test);

  Value advance(Value pointer, Value index, uint64_t scaleBytes = 1);
  Value advance(Value pointer, uint64_t offsetBytes);
  /// Nothing is assumed of alignment.
  Value load(Type type, Value pointer);
  Value loadWord(Value pointer) { return load(getI64Type(), pointer); }
  void store(Value value, Value pointer);
  void copy(Value to, Value from, uint64_t sizeBytes);
  /// The highest locality asks for the nearest cache.
  void prefetch(Value address, int locality = 3) {
    make<LLVM::Prefetch>(address, /*rw=*/0, locality, /*cache=*/1);
  }
  void clear(Value to, Value sizeBytes);

  /// Emits at the function's start, where any later op can use the result.
  Value atEntry(function_ref<Value()> compute);
  /// A member of abi::Frame, and an entry of a table that it points to.
  Value frameWord(size_t offset) { return frameMember(offset, getI64Type()); }
  Value framePointer(size_t offset) { return frameMember(offset, pointerType); }
  /// Uses another value in place of a member.
  void replaceFrameMember(size_t offset, Value value) {
    frameValues[{offset, UINT64_MAX}] = value;
  }
  Value frameEntry(size_t tableOffset, uint64_t index);
  /// The address of a member of a service's abi::ServiceState.
  Value serviceState(uint64_t service, size_t offset);
  /// That of the number of records in its columns.
  Value keptAddress(uint64_t service);
  Value count() { return frameWord(offsetof(abi::Frame, count)); }
  /// The place in the block of the first record that is running.
  Value firstPosition();
  Value fieldAddress(uint64_t field);
  Value columnAddress(uint64_t column);
  /// A variable that is 0 when the function begins.
  Value allocateWord();
  /// Returns its offset.
  uint64_t reserveScratch(uint64_t sizeBytes);
  Value scratchAt(uint64_t offset);
  Value allocateScratch(uint64_t sizeBytes) {
    return scratchAt(reserveScratch(sizeBytes));
  }
  Value constantTable(DenseElementsAttr values);

  FunctionOp source;
  const Isa vectors;
  const unsigned lanes;
  Resources &resources;
  IRMapping mapping;
  DenseMap<Value, Selection> selections;
  std::map<uint64_t, Terms> terms; ///< By service.
  /// The place in the tile of the first record that is running; 0 if none.
  Value tileOffset;
  Type pointerType;
  /// There are so many checks and look-ups that code for each would take long
  /// to compile.
  bool outlines = false;
  /// Builds the function of abi::adderSuffix, once there is one.
  std::unique_ptr<Emitter> adder;
  /// Work that an op in a record loop has put off until the loop's end.
  std::vector<std::function<void()>> afterLoop;
  /// The same, for work on each group. All of it shares one loop, so that the
  /// processor can overlap its parts.
  std::vector<std::function<void()>> inNextLoop;
  /// Where a value of the record loop has been kept for a later one.
  DenseMap<Value, Value> saved;

private:
  Value frameMember(size_t offset, Type type);

  LLVM::LLVMFuncOp function;
  Operation *entryEnd = nullptr;
  /// The addresses of an i16 for each one's tileOffset, and their number.
  Value groupsLeft, groupCount;
  std::map<std::pair<size_t, uint64_t>, Value> frameValues;
  DenseMap<Attribute, Value> tables;
  std::map<std::string, LLVM::LLVMFuncOp> routines;
};

inline uint64_t bytesOf(Type scalar) {
  return (scalar.getIntOrFloatBitWidth() + 7) / 8;
}

} // namespace ds::ir
