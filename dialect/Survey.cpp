// Before:                       After:
//   ds.records {                  ds.survey [0, 1] cost 9 {
//     %a = test(ds.read 0)          ds.passes 0 if test(ds.read 0) [0] cost 2
//     %b = test(ds.read 1)          ds.passes 1 if test(ds.read 1) [1] cost 2
//     ds.append ... if %a & %b    }
//   }                             ds.records { ... as before }
//
// From a few such tiles, runtime/jit/Survey.h chooses the sieve for `ds-sift`.
// All comparisons of the same fields count as one condition, since each bound
// of a thin slab passes half of the records.
#include "dialect/Passes.h"
#include "dialect/Prober.h"

#include "llvm/ADT/SetVector.h"

#include <set>

namespace ds::ir {

#define GEN_PASS_DEF_SURVEY
#include "dialect/Passes.h.inc"

namespace {

using Fields = std::set<int32_t>;

/// Each takes a walk of the loop, and code of its own.
constexpr size_t mostTried = 16, mostSurveyed = 6;
/// A condition that needs more would spare too little.
constexpr size_t mostFields = 8;
constexpr uint64_t mostCost = 128;
/// If the loop reads no other field, it must be this much dearer.
constexpr uint64_t leastSavedCost = 32;

struct LoopFacts {
  Fields fields;
  uint64_t cost = 0;
  /// The fields of each comparison, and last those of all.
  std::vector<Fields> compared;

  explicit LoopFacts(RecordsOp records) {
    DenseMap<Value, Fields> sources;
    Fields all;
    auto note = [&](const Fields &some) {
      if (!some.empty() && some.size() <= mostFields &&
          compared.size() < mostTried && !llvm::is_contained(compared, some))
        compared.push_back(some);
    };
    records.walk([&](Operation *op) {
      cost += costOf(op);
      if (op->getNumResults() != 1)
        return;
      Fields own;
      if (auto read = dyn_cast<ReadOp>(op)) {
        own = {int32_t(read.getField())};
        fields.insert(*own.begin());
      }
      for (Value operand : op->getOperands())
        if (auto theirs = sources.find(operand);
            theirs != sources.end() && own.size() <= mostFields)
          own.insert(theirs->second.begin(), theirs->second.end());
      if (isa<arith::CmpFOp, arith::CmpIOp>(op)) {
        note(own);
        all.insert(own.begin(), own.end());
      }
      sources[op->getResult(0)] = std::move(own);
    });
    note(all);
  }
};

/// Adds the condition on `known`, unless there is none that is worth testing
/// first, or it is one of those `seen`.
void addCondition(SurveyOp survey, RecordsOp records, const LoopFacts &loop,
                  const Fields &known, std::set<Fields> &seen) {
  Value wanted = Prober(*survey.getBody(), llvm::to_vector(known)).run(records);
  if (!wanted)
    return;
  SetVector<Operation *> needed;
  needed.insert(wanted.getDefiningOp());
  Fields read;
  uint64_t cost = 0;
  for (size_t i = 0; i < needed.size() && cost <= mostCost; ++i) {
    cost += costOf(needed[i]);
    if (auto own = dyn_cast<ReadOp>(needed[i]))
      read.insert(int32_t(own.getField()));
    for (Value operand : needed[i]->getOperands())
      needed.insert(operand.getDefiningOp());
  }
  if (read.empty() || cost > mostCost ||
      (read == loop.fields && loop.cost < 2 * cost + leastSavedCost) ||
      !seen.insert(read).second)
    return;
  auto builder = OpBuilder::atBlockEnd(survey.getBody());
  PassesOp::create(builder, survey.getLoc(), seen.size() - 1, wanted,
                   llvm::to_vector(read), cost);
}

struct SurveyPass : impl::SurveyBase<SurveyPass> {
  void runOnOperation() override {
    for (FunctionOp function : getOperation().getOps<FunctionOp>())
      for (RecordsOp records : function.getOps<RecordsOp>()) {
        LoopFacts loop(records);
        OpBuilder builder(records);
        auto survey = SurveyOp::create(builder, records.getLoc(),
                                       llvm::to_vector(loop.fields), loop.cost);
        builder.createBlock(&survey.getRegion());
        std::set<Fields> seen;
        for (const Fields &known : loop.compared)
          if (seen.size() < mostSurveyed)
            addCondition(survey, records, loop, known, seen);
        if (seen.empty())
          survey.erase();
        else
          eraseDeadOps(survey);
      }
  }
};

} // namespace
} // namespace ds::ir
