// Finds the range of a check's condition from the ops that compute it and the
// branches that lead to it. A failed proof only leaves the check in place, and
// no memory access relies on one that succeeds.
//
//   for (int b = 0; b < 64; b++) sum += table[b];       by the loop's range
//   if (t >= 0 && t < 4) observe(by_type[t], x);        by the branch
#include "dialect/Passes.h"

#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/IR/ConstantRange.h"

namespace ds::ir {

#define GEN_PASS_DEF_PROVECHECKS
#include "dialect/Passes.h.inc"

namespace {

using Range = llvm::ConstantRange;

/// Keeps the time for each check constant.
constexpr unsigned stepsPerCheck = 200;
constexpr unsigned deepestValue = 12;

llvm::CmpInst::Predicate predicateOf(arith::CmpIOp compare) {
  using enum llvm::CmpInst::Predicate;
  // In the order of arith::CmpIPredicate.
  static constexpr llvm::CmpInst::Predicate predicates[] = {
      ICMP_EQ,  ICMP_NE,  ICMP_SLT, ICMP_SLE, ICMP_SGT,
      ICMP_SGE, ICMP_ULT, ICMP_ULE, ICMP_UGT, ICMP_UGE};
  return predicates[size_t(compare.getPredicate())];
}

class Prover {
public:
  bool proves(CheckOp check) {
    Operation *op = check;
    for (Operation *parent = op->getParentOp(); parent;
         op = std::exchange(parent, parent->getParentOp())) {
      if (auto branch = dyn_cast<scf::IfOp>(parent))
        assume(branch.getCondition(), op->getBlock() == branch.thenBlock(), 0);
    }
    steps = 0;
    return !rangeOf(check.getHolds(), 0).contains(APInt(1, 0));
  }

private:
  bool isExhausted(unsigned depth) {
    return ++steps > stepsPerCheck || depth > deepestValue;
  }

  void assume(Value condition, bool truth, unsigned depth) {
    Operation *op = condition.getDefiningOp();
    facts.emplace_back(condition, Range(APInt(1, truth)));
    if (!op || isExhausted(depth++))
      return;
    if (auto compare = dyn_cast<arith::CmpIOp>(op)) {
      auto predicate = predicateOf(compare);
      if (!truth)
        predicate = llvm::CmpInst::getInversePredicate(predicate);
      Range lhs = rangeOf(compare.getLhs(), depth);
      Range rhs = rangeOf(compare.getRhs(), depth);
      facts.emplace_back(compare.getLhs(),
                         Range::makeAllowedICmpRegion(predicate, rhs));
      facts.emplace_back(
          compare.getRhs(),
          Range::makeAllowedICmpRegion(
              llvm::CmpInst::getSwappedPredicate(predicate), lhs));
    } else if (truth ? isa<arith::AndIOp>(op) : isa<arith::OrIOp>(op)) {
      for (Value operand : op->getOperands())
        assume(operand, truth, depth);
    } else if (isa<arith::XOrIOp>(op) &&
               matchPattern(op->getOperand(1), m_One())) {
      assume(op->getOperand(0), !truth, depth);
    } else if (auto branch = dyn_cast<scf::IfOp>(op)) {
      // `a && b`, or the flag that an early return clears: if one side gives
      // the opposite constant, the other side ran.
      for (bool side : {true, false}) {
        APInt other;
        if (matchPattern(yieldOf(branch, !side, condition),
                         m_ConstantInt(&other)) &&
            other.isOne() != truth) {
          assume(branch.getCondition(), side, depth);
          assume(yieldOf(branch, side, condition), truth, depth);
        }
      }
    }
  }

  static Value yieldOf(scf::IfOp branch, bool side, Value result) {
    return (side ? branch.thenYield() : branch.elseYield())
        .getOperand(cast<OpResult>(result).getResultNumber());
  }

  Range rangeOf(Value value, unsigned depth) {
    APInt known;
    if (matchPattern(value, m_ConstantInt(&known)))
      return known;
    Range range = isExhausted(depth) ? Range::getFull(widthOf(value))
                                     : compute(value, depth + 1);
    for (const auto &[subject, bound] : facts)
      if (subject == value)
        range = range.intersectWith(bound);
    return range;
  }

  static unsigned widthOf(Value value) {
    return value.getType().isIndex() ? 64
                                     : value.getType().getIntOrFloatBitWidth();
  }

  Range rangeIf(Value condition, bool truth, Value value, unsigned depth) {
    size_t known = facts.size();
    assume(condition, truth, depth);
    Range range = rangeOf(value, depth);
    facts.truncate(known);
    return range;
  }

  Range compute(Value value, unsigned depth) {
    unsigned width = widthOf(value);
    Range full = Range::getFull(width);
    if (scf::ForOp loop = scf::getForInductionVarOwner(value))
      return Range::makeAllowedICmpRegion(llvm::CmpInst::ICMP_SGE,
                                          rangeOf(loop.getLowerBound(), depth))
          .intersectWith(Range::makeAllowedICmpRegion(
              llvm::CmpInst::ICMP_SLT, rangeOf(loop.getUpperBound(), depth)));
    Operation *op = value.getDefiningOp();
    if (!op)
      return full;
    auto in = [&](unsigned i) { return rangeOf(op->getOperand(i), depth); };
    // Dividing by zero gives some value, where LLVM's ranges assume it cannot.
    auto divide = [&](Range (Range::*operation)(const Range &) const) {
      Range divisor = in(1);
      return divisor.contains(APInt(width, 0)) ||
                     divisor.contains(APInt::getAllOnes(width))
                 ? full
                 : (in(0).*operation)(divisor);
    };
    return llvm::TypeSwitch<Operation *, Range>(op)
        .Case([&](arith::AddIOp) { return in(0).add(in(1)); })
        .Case([&](arith::SubIOp) { return in(0).sub(in(1)); })
        .Case([&](arith::MulIOp) { return in(0).multiply(in(1)); })
        .Case([&](arith::AndIOp) { return in(0).binaryAnd(in(1)); })
        .Case([&](arith::OrIOp) { return in(0).binaryOr(in(1)); })
        .Case([&](arith::XOrIOp) { return in(0).binaryXor(in(1)); })
        .Case([&](arith::ShRUIOp) { return in(0).lshr(in(1)); })
        .Case([&](arith::ShRSIOp) { return in(0).ashr(in(1)); })
        .Case([&](arith::ExtSIOp) { return in(0).signExtend(width); })
        .Case([&](arith::ExtUIOp) { return in(0).zeroExtend(width); })
        .Case([&](arith::TruncIOp) { return in(0).truncate(width); })
        .Case([&](DivOp div) {
          return divide(div.getIsUnsigned() ? &Range::udiv : &Range::sdiv);
        })
        .Case([&](RemOp rem) {
          return divide(rem.getIsUnsigned() ? &Range::urem : &Range::srem);
        })
        .Case<PositionOp, IndexOp, TallyOp, CountOp>([&](Operation *) {
          return Range(APInt(width, 0), APInt::getSignedMinValue(width));
        })
        .Case([&](arith::CmpIOp compare) {
          return in(0).icmp(predicateOf(compare), in(1)) ? Range(APInt(1, 1))
                                                         : full;
        })
        .Case([&](arith::SelectOp select) {
          Value test = select.getCondition();
          return rangeIf(test, true, select.getTrueValue(), depth)
              .unionWith(rangeIf(test, false, select.getFalseValue(), depth));
        })
        .Case([&](scf::IfOp branch) {
          Value test = branch.getCondition();
          return rangeIf(test, true, yieldOf(branch, true, value), depth)
              .unionWith(
                  rangeIf(test, false, yieldOf(branch, false, value), depth));
        })
        .Default(full);
  }

  SmallVector<std::pair<Value, Range>> facts;
  unsigned steps = 0;
};

struct ProveChecksPass : impl::ProveChecksBase<ProveChecksPass> {
  void runOnOperation() override {
    getOperation().walk([](CheckOp check) {
      if (Prover().proves(check))
        check.erase();
    });
    eraseDeadOps(getOperation());
  }
};

} // namespace
} // namespace ds::ir
