// Notes the lowest faulting record in its service's state.
#include "compiler/lower/Lowerings.h"

namespace ds::ir {

using Compare = arith::CmpIPredicate;

void lowerOp(Emitter &emitter, CheckOp op) {
  Value failed = emitter.both(emitter.maskOf(op),
                              emitter.negate(emitter.in(op.getHolds())));
  auto member = [&](size_t offset) {
    return emitter.serviceState(op.getService(), offset);
  };
  auto ofLowestLane = [&](Value all) -> Value {
    if (!Emitter::isVector(all))
      return all;
    Value lane = emitter.make<LLVM::CountTrailingZerosOp>(
        emitter.getI8Type(), emitter.maskBits(failed), true);
    return emitter.make<LLVM::ExtractElementOp>(all, lane);
  };
  emitter.rarely(emitter.any(failed), [&] {
    Value lowest = ofLowestLane(emitter.in(op.getRecord()));
    Value place = member(offsetof(abi::ServiceState, faultRecord));
    Value noted = emitter.loadWord(place);
    Value isFirst = op->getParentOfType<RecordsOp>()
                        ? emitter.compare(Compare::slt, lowest, noted)
                        : emitter.compare(Compare::eq, noted,
                                          emitter.integer(abi::noFault));
    emitter.when(isFirst, [&] {
      emitter.store(lowest, place);
      emitter.store(emitter.integer(int64_t(op.getSite())),
                    member(offsetof(abi::ServiceState, faultSite)));
      emitter.store(ofLowestLane(emitter.in(op.getValue())),
                    member(offsetof(abi::ServiceState, faultValue)));
    });
  });
}

Value lowerOp(Emitter &emitter, FaultedOp op) {
  Value noted = emitter.loadWord(emitter.serviceState(
      op.getService(), offsetof(abi::ServiceState, faultRecord)));
  return emitter.compare(Compare::slt, noted, emitter.firstPosition());
}

} // namespace ds::ir
