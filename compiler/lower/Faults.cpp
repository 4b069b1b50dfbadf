// Notes the lowest faulting record in its service's state.
#include "compiler/lower/Lowerings.h"

namespace ds::ir {

using Compare = arith::CmpIPredicate;

static void noteFault(Emitter &emitter, CheckOp op, Value failed, Value record,
                      Value site, Value value) {
  auto member = [&](size_t offset) {
    return emitter.serviceState(op.getService(), offset);
  };
  auto ofLowestLane = [&](Value all) -> Value {
    if (!Emitter::isVector(all))
      return all;
    Value lane = emitter.make<LLVM::CountTrailingZerosOp>(
        emitter.getIntegerType(emitter.maskWidth()), emitter.maskBits(failed),
        true);
    return emitter.make<LLVM::ExtractElementOp>(all, lane);
  };
  emitter.rarely(emitter.any(failed), [&] {
    Value lowest = ofLowestLane(record);
    Value place = member(offsetof(abi::ServiceState, faultRecord));
    Value noted = emitter.loadWord(place);
    Value isFirst = op->getParentOfType<RecordsOp>()
                        ? emitter.compare(Compare::slt, lowest, noted)
                        : emitter.compare(Compare::eq, noted,
                                          emitter.integer(abi::noFault));
    emitter.when(isFirst, [&] {
      emitter.store(lowest, place);
      emitter.store(site, member(offsetof(abi::ServiceState, faultSite)));
      emitter.store(ofLowestLane(value),
                    member(offsetof(abi::ServiceState, faultValue)));
    });
  });
}

void lowerOp(Emitter &emitter, CheckOp op) {
  emitter.outline("check of " + Twine(op.getService()),
                  {emitter.maskOf(op), emitter.in(op.getHolds()),
                   emitter.in(op.getRecord()),
                   emitter.integer(int64_t(op.getSite())),
                   emitter.in(op.getValue())},
                  [&](Emitter &own, ValueRange given) {
                    noteFault(own, op, own.both(given[0], own.negate(given[1])),
                              given[2], given[3], given[4]);
                    return Value();
                  });
}

Value lowerOp(Emitter &emitter, FaultedOp op) {
  Value noted = emitter.loadWord(emitter.serviceState(
      op.getService(), offsetof(abi::ServiceState, faultRecord)));
  return emitter.compare(Compare::slt, noted, emitter.firstPosition());
}

} // namespace ds::ir
