// Turns a mask into a bit for each lane.
//
// Eight doubles are two AVX2 registers, and LLVM packs each comparison of them
// into one before it combines them, which costs more than comparing. So logic
// on 64-bit comparisons is redone on each half, and only the result is joined:
//
//   bits(a < b & c < d)  ->  bits(a.lo < b.lo & c.lo < d.lo)
//                          | bits(a.hi < b.hi & c.hi < d.hi) << 4
#include "compiler/lower/Emitter.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/Sequence.h"

namespace ds::ir {
namespace {

constexpr int64_t halfLanes = 4;
/// Masks build on earlier ones, so without a bound the work would be quadratic.
constexpr size_t maxRedoneOps = 64;

bool isSplat(Value mask) {
  return matchPattern(mask, m_Zero()) || matchPattern(mask, m_One());
}

/// Whether `mask` is logic on nothing but comparisons of 64-bit lanes.
bool isWideLogic(Value mask, DenseSet<Value> &seen) {
  Operation *op = mask.getDefiningOp();
  if (!op || !Emitter::isVector(mask) || seen.size() > maxRedoneOps)
    return false;
  if (!seen.insert(mask).second || isSplat(mask))
    return true;
  if (isa<arith::CmpFOp, arith::CmpIOp>(op))
    return cast<VectorType>(op->getOperand(0).getType())
               .getElementTypeBitWidth() == 64;
  return isa<arith::AndIOp, arith::OrIOp, arith::XOrIOp, arith::SelectOp>(op) &&
         llvm::all_of(op->getOperands(), [&](Value operand) {
           return isWideLogic(operand, seen);
         });
}

class Half {
public:
  Half(Emitter &emitter, int64_t firstLane)
      : emitter(emitter),
        lanes(llvm::to_vector(llvm::seq(firstLane, firstLane + halfLanes))),
        type(VectorType::get(halfLanes, emitter.getI1Type())) {}

  Value bits(Value mask) {
    return emitter.make<arith::ExtUIOp>(
        emitter.getI8Type(), emitter.make<LLVM::BitcastOp>(
                                 emitter.getIntegerType(halfLanes), of(mask)));
  }

private:
  Value of(Value mask) {
    if (!redone.contains(mask)) {
      Value half = redo(mask);
      redone[mask] = half;
    }
    return redone[mask];
  }

  Value constant(bool value) {
    return emitter.make<arith::ConstantOp>(DenseElementsAttr::get(type, value));
  }

  Value redo(Value mask) {
    if (isSplat(mask))
      return constant(matchPattern(mask, m_One()));
    Operation *op = mask.getDefiningOp();
    SmallVector<Value> operands;
    for (Value operand : op->getOperands())
      operands.push_back(
          isa<arith::CmpFOp, arith::CmpIOp>(op)
              ? emitter.make<vector::ShuffleOp>(operand, operand, lanes)
              : of(operand));
    // LLVM widens `and` and `or` to the size of their comparisons, but not
    // this.
    if (isa<arith::SelectOp>(op)) {
      Value taken =
          emitter.createOrFold<arith::AndIOp>(operands[0], operands[1]);
      Value otherwise =
          emitter.createOrFold<arith::XOrIOp>(operands[0], constant(true));
      return emitter.createOrFold<arith::OrIOp>(
          taken, emitter.createOrFold<arith::AndIOp>(otherwise, operands[2]));
    }
    Operation *copy = emitter.clone(*op);
    copy->setOperands(operands);
    copy->getResult(0).setType(type);
    return copy->getResult(0);
  }

  Emitter &emitter;
  SmallVector<int64_t> lanes;
  VectorType type;
  DenseMap<Value, Value> redone;
};

Value bitsOf(Emitter &emitter, Value mask) {
  DenseSet<Value> seen;
  if (!isWideLogic(mask, seen))
    return emitter.make<LLVM::BitcastOp>(emitter.getI8Type(),
                                         emitter.spread(mask));
  Value low = Half(emitter, 0).bits(mask),
        high = Half(emitter, halfLanes).bits(mask);
  return emitter.apply<arith::OrIOp>(
      low, emitter.apply<arith::ShLIOp>(high, emitter.integer(halfLanes, 8)));
}

} // namespace

Value Emitter::maskBits(Value mask) {
  static_assert(abi::lanes == 2 * halfLanes);
  if (lanes == 1)
    return make<arith::ExtUIOp>(getI8Type(), mask);
  // Usually an operator's condition and the lanes that hold records.
  if (auto both = mask.getDefiningOp<arith::AndIOp>(); both && isVector(mask)) {
    Value left = bitsOf(*this, both.getLhs());
    return apply<arith::AndIOp>(left, bitsOf(*this, both.getRhs()));
  }
  return bitsOf(*this, mask);
}

} // namespace ds::ir
