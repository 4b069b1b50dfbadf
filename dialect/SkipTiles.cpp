// Before:                          After:
//   ds.records {                     ds.probe {
//     %a = test(ds.read 0)             ds.wanted test(ds.read 0)
//     %b = test(ds.read 1)           }
//     ds.append ... if %a & %b       ds.records { ... as before }
//   }
//
// A probe knows only the first few fields that the loop reads, and asks whether
// a record could have any effect, whatever the others hold. Where records are
// sorted in space, that rules out most tiles. In the rest it stops at once.
#include "dialect/CodeBuilder.h"
#include "dialect/Passes.h"

#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"

namespace ds::ir {

#define GEN_PASS_DEF_SKIPTILES
#include "dialect/Passes.h.inc"

namespace {

/// Each repeats the work of those before it.
constexpr size_t maxProbes = 3;

/// Evaluates a loop's body in three-valued logic.
class Prober {
public:
  Prober(ProbeOp probe, ArrayRef<uint64_t> fields)
      : builder(probe.getLoc(), probe.getContext()), fields(fields) {
    builder.createBlock(&probe.getRegion());
    yes = builder.integer(1, 1);
    wanted = builder.integer(0, 1);
  }

  /// Returns whether any record can be ruled out.
  bool run(RecordsOp records) {
    visit(*records.getBody());
    builder.make<WantedOp>(wanted);
    return !matchPattern(wanted, m_One());
  }

private:
  struct Possible {
    Value isTrue, isFalse;
  };

  Value both(Value a, Value b) {
    return builder.createOrFold<arith::AndIOp>(a, b);
  }
  Value either(Value a, Value b) {
    return builder.createOrFold<arith::OrIOp>(a, b);
  }

  Possible possible(Value test) {
    if (Value exact = known.lookupOrNull(test))
      return {exact, builder.createOrFold<arith::XOrIOp>(exact, yes)};
    return partly.lookup_or(test, Possible{yes, yes});
  }

  Possible choose(Possible test, Possible a, Possible b) {
    auto blend = [&](Value ifTrue, Value ifFalse) {
      Value taken = both(test.isTrue, ifTrue);
      return either(taken, both(test.isFalse, ifFalse));
    };
    return {blend(a.isTrue, b.isTrue), blend(a.isFalse, b.isFalse)};
  }

  bool isComputable(Operation *op) const {
    if (auto read = dyn_cast<ReadOp>(op);
        read && !llvm::is_contained(fields, read.getField()))
      return false;
    // `ds.any` speaks of other records too, and `ds.live` is no help.
    return op->getNumResults() == 1 && op->getNumRegions() == 0 &&
           isMemoryEffectFree(op) && !isa<AnyOp, LiveOp>(op) &&
           llvm::all_of(op->getOperands(),
                        [&](Value operand) { return known.contains(operand); });
  }

  void visitLogic(Operation *op) {
    Possible a = possible(op->getOperand(0)), b = possible(op->getOperand(1));
    Possible result;
    if (isa<arith::AndIOp>(op))
      result = {both(a.isTrue, b.isTrue), either(a.isFalse, b.isFalse)};
    else if (isa<arith::OrIOp>(op))
      result = {either(a.isTrue, b.isTrue), both(a.isFalse, b.isFalse)};
    else if (isa<arith::XOrIOp>(op))
      result = choose(a, {b.isFalse, b.isTrue}, b);
    else
      result = choose(a, b, possible(op->getOperand(2)));
    partly[op->getResult(0)] = result;
  }

  /// What a loop carries, or a branch yields, is unknown.
  void visit(Block &block) {
    for (Operation &op : block) {
      auto masked = dyn_cast<MaskedOp>(op);
      if (isComputable(&op)) {
        builder.clone(op, known);
      } else if (isa<arith::AndIOp, arith::OrIOp, arith::XOrIOp,
                     arith::SelectOp>(op)) {
        if (op.getResult(0).getType().isInteger(1))
          visitLogic(&op);
      } else if (auto append = dyn_cast<AppendOp>(op)) {
        wanted = either(wanted, possible(append.getKept()).isTrue);
      } else if (masked && !isa<StoreOp>(op)) {
        Value mask = masked.getMask();
        wanted = either(wanted, mask ? possible(mask).isTrue : yes);
      }
      for (Region &region : op.getRegions())
        for (Block &inner : region)
          visit(inner);
    }
  }

  CodeBuilder builder;
  ArrayRef<uint64_t> fields;
  IRMapping known;
  DenseMap<Value, Possible> partly;
  Value yes, wanted;
};

struct SkipTilesPass : impl::SkipTilesBase<SkipTilesPass> {
  void runOnOperation() override {
    for (FunctionOp function : getOperation().getOps<FunctionOp>()) {
      for (RecordsOp records : function.getOps<RecordsOp>()) {
        SetVector<uint64_t> fields;
        records.walk([&](ReadOp read) { fields.insert(read.getField()); });
        OpBuilder before(records);
        for (size_t count = 1; count < std::min(fields.size(), maxProbes + 1);
             ++count) {
          auto probe = ProbeOp::create(before, records.getLoc());
          if (!Prober(probe, fields.getArrayRef().take_front(count))
                   .run(records))
            probe.erase();
        }
      }
      eraseDeadOps(function);
    }
  }
};

} // namespace
} // namespace ds::ir
