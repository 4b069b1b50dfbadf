// Before:                        After:
//   %r = scf.if %c {               %m = arith.andi %live, %c
//     ds.observe ...               ds.observe ... if %m
//     scf.yield %a                 %r = arith.select %c, %a, %b
//   } else { scf.yield %b }
//
// Every op without a mask is defined for all operands, so it can run for
// records that would not have reached it. A branch or a loop whose condition is
// the same for all records stays as it is.
#include "dialect/MaskLogic.h"
#include "dialect/Passes.h"
#include "dialect/Uniformity.h"

namespace ds::ir {

#define GEN_PASS_DEF_IFCONVERT
#include "dialect/Passes.h.inc"

namespace {

/// Roughly in instructions. Past the price of a mispredicted branch, it pays to
/// skip a region that no record reaches.
constexpr uint64_t skippableCost = 96;

/// A loop must be skipped: its fuel is counted only for records that run it.
bool isWorthSkipping(Block &block) {
  uint64_t cost = 0;
  return block
      .walk([&](Operation *op) {
        cost += costOf(op);
        return cost >= skippableCost ? WalkResult::interrupt()
                                     : WalkResult::advance();
      })
      .wasInterrupted();
}

class Converter {
public:
  explicit Converter(RecordsOp records) : builder(records.getContext()) {
    // Conversion replaces the values that the analysis knows.
    Uniformity uniformity(records);
    records.walk([&](Operation *op) {
      if (isa<scf::IfOp, scf::ConditionOp>(op) &&
          uniformity.isVarying(op->getOperand(0)))
        divergent.insert(isa<scf::IfOp>(op) ? op : op->getParentOp());
    });
  }

  void convert(Block &block, Value mask) {
    for (Operation &op : llvm::make_early_inc_range(block)) {
      builder.setInsertionPoint(&op);
      if (auto masked = dyn_cast<MaskedOp>(op)) {
        Value own = masked.getMask();
        masked.getMaskMutable().assign(own ? both(own, mask) : mask);
      } else if (!divergent.erase(&op)) {
        for (Region &region : op.getRegions())
          for (Block &inner : region)
            convert(inner, mask);
      } else if (auto branch = dyn_cast<scf::IfOp>(op)) {
        convertBranch(branch, mask);
      } else {
        convertLoop(cast<scf::WhileOp>(op), mask);
      }
    }
  }

private:
  Value both(Value a, Value b) {
    return arith::AndIOp::create(builder, b.getLoc(), a, b);
  }

  SmallVector<Value> zeros(Location at, TypeRange types) {
    return llvm::map_to_vector(
        types, [&](Type type) { return makeConstant(builder, at, type, 0); });
  }

  /// Moves one side of a branch in front of it, and returns what it yields.
  SmallVector<Value> flatten(scf::IfOp branch, Region &side, Value mask) {
    Location at = branch.getLoc();
    Block &block = side.front();
    bool isSkipped = isWorthSkipping(block);
    convert(block, mask);
    builder.setInsertionPoint(branch);
    if (!isSkipped) {
      branch->getBlock()->getOperations().splice(
          branch->getIterator(), block.getOperations(), block.begin(),
          block.getTerminator()->getIterator());
      return block.getTerminator()->getOperands();
    }
    auto guard =
        scf::IfOp::create(builder, at, branch.getResultTypes(),
                          AnyOp::create(builder, at, mask), false, false);
    guard.getThenRegion().takeBody(side);
    if (branch.getNumResults() > 0) {
      builder.createBlock(&guard.getElseRegion());
      scf::YieldOp::create(builder, at, zeros(at, branch.getResultTypes()));
    }
    builder.setInsertionPoint(branch);
    return guard.getResults();
  }

  void convertBranch(scf::IfOp branch, Value mask) {
    Location at = branch.getLoc();
    Value test = branch.getCondition();
    SmallVector<Value> taken =
        flatten(branch, branch.getThenRegion(), both(mask, test));
    if (branch.elseBlock()) {
      Value failed = arith::XOrIOp::create(
          builder, at, test, makeConstant(builder, at, test.getType(), 1));
      SmallVector<Value> other =
          flatten(branch, branch.getElseRegion(), both(mask, failed));
      for (auto [result, a, b] : llvm::zip(branch.getResults(), taken, other))
        result.replaceAllUsesWith(
            arith::SelectOp::create(builder, at, test, a, b));
    }
    branch.erase();
  }

  /// The loop runs until its last record leaves. It also carries the mask of
  /// those that remain, and the results of those that have left.
  void convertLoop(scf::WhileOp old, Value mask) {
    Location at = old.getLoc();
    SmallVector<Value> extra = zeros(at, old.getResultTypes());
    extra.push_back(mask);
    SmallVector<Value> initial(old.getInits());
    llvm::append_range(initial, extra);
    SmallVector<Type> types(old.getResultTypes());
    llvm::append_range(types, ValueRange(extra).getTypes());
    auto loop = scf::WhileOp::create(builder, at, types, initial);
    loop.getBefore().takeBody(old.getBefore());
    loop.getAfter().takeBody(old.getAfter());
    auto addArguments = [&](Block &block) {
      return llvm::map_to_vector(extra, [&](Value value) -> Value {
        return block.addArgument(value.getType(), at);
      });
    };

    SmallVector<Value> state = addArguments(*loop.getBeforeBody());
    Value active = state.back();
    convert(*loop.getBeforeBody(), active);
    scf::ConditionOp condition = loop.getConditionOp();
    builder.setInsertionPoint(condition);
    for (auto [result, value] : llvm::zip(state, condition.getArgs()))
      result = arith::SelectOp::create(builder, at, active, value, result);
    state.back() = both(active, condition.getCondition());
    condition.getConditionMutable().assign(
        AnyOp::create(builder, at, state.back()));
    condition.getArgsMutable().append(state);

    state = addArguments(*loop.getAfterBody());
    convert(*loop.getAfterBody(), state.back());
    loop.getYieldOp().getResultsMutable().append(state);

    old.replaceAllUsesWith(
        loop.getResults().slice(old.getNumResults(), old.getNumResults()));
    old.erase();
  }

  OpBuilder builder;
  DenseSet<Operation *> divergent;
};

struct IfConvertPass : impl::IfConvertBase<IfConvertPass> {
  void runOnOperation() override {
    getOperation().walk([](RecordsOp records) {
      Converter converter(records);
      OpBuilder builder = OpBuilder::atBlockBegin(records.getBody());
      converter.convert(*records.getBody(),
                        LiveOp::create(builder, records.getLoc()));
      simplifyMasks(*records.getBody());
      eraseDeadOps(records);
    });
  }
};

} // namespace

uint64_t costOf(Operation *op) {
  auto math = dyn_cast<MathOp>(op);
  if (isa<scf::ForOp, scf::WhileOp>(op) || (math && !math.isInline()))
    return skippableCost;
  if (isa<ObserveOp, CovaryOp, LocateOp, ScatterOp, DivOp, RemOp>(op))
    return 32;
  if (isa<arith::DivFOp>(op) || (math && math.getFunction() == "sqrt"))
    return 12;
  return !isa<arith::ConstantOp, scf::YieldOp, ParamOp, TableOp>(op);
}

} // namespace ds::ir
