// Reading fields, and asking for them ahead of time.
#include "compiler/lower/Lowerings.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Matchers.h"

namespace ds::ir {
namespace {

using Compare = arith::CmpIPredicate;

constexpr uint64_t lineBytes = 64;
/// If fewer than one record in this many is kept, most lines of a field that
/// is only copied are never needed.
constexpr int64_t sparseRatio = 32;
/// Up to here, loading whole records and shuffling beats a load for each lane.
constexpr uint64_t shuffledComponents = 4;

} // namespace

Value lowerOp(Emitter &emitter, ReadOp op) {
  Type type = op.getType();
  uint64_t size = bytesOf(type), stride = op.getStrideBytes();
  uint64_t components = op.getComponents();
  Value record = emitter.in(op.getRecord());
  Value component = emitter.confine(emitter.in(op.getComponent()),
                                    emitter.integer(int64_t(components)));
  Value place =
      record ? emitter.confine(record, emitter.count()) : emitter.tileOffset;
  Value first =
      emitter.advance(emitter.fieldAddress(op.getField()), place, stride);

  APInt known;
  if (emitter.lanes > 1 && stride == components * size &&
      components <= shuffledComponents &&
      matchPattern(component, m_ConstantInt(&known))) {
    Value all = emitter.load(
        VectorType::get(int64_t(emitter.lanes * components), type), first);
    if (components == 1)
      return all;
    SmallVector<int64_t> picks;
    for (unsigned lane = 0; lane < emitter.lanes; ++lane)
      picks.push_back(int64_t(lane * components + known.getZExtValue()));
    return emitter.make<vector::ShuffleOp>(all, all, picks);
  }
  return emitter.fromLanes([&](unsigned lane) {
    Value ahead = emitter.integer(lane);
    // The driver does not pad such a field's last group.
    if (stride > abi::paddedStrideBytes)
      ahead = emitter.confine(ahead, emitter.subtract(emitter.count(), place));
    return emitter.load(type,
                        emitter.advance(emitter.advance(first, ahead, stride),
                                        emitter.lane(component, lane), size));
  });
}

void lowerOp(Emitter &emitter, PrefetchOp op) {
  uint64_t index = *emitter.source.findField(op.getField());
  uint64_t stride = emitter.source.getField(index).getStrideBytes();
  auto prefetch = [&] {
    Value first = emitter.advance(emitter.fieldAddress(index),
                                  emitter.tileOffset, stride);
    // A field that is always read may have to keep memory busy without the
    // rest.
    uint64_t streams = llvm::count_if(
        op->getBlock()->getOps<PrefetchOp>(), [&](PrefetchOp other) {
          return other.getServices().empty() || !op.getServices().empty();
        });
    uint64_t ahead =
        std::max(prefetchAheadBytes(streams), 4 * abi::lanes * stride);
    uint64_t step = stride > abi::paddedStrideBytes ? stride : lineBytes;
    for (uint64_t at = 0; at < emitter.lanes * stride; at += step)
      emitter.make<LLVM::Prefetch>(emitter.advance(first, ahead + at), 0, 3, 1);
  };
  if (op.getServices().empty())
    return prefetch();
  Value isDense = emitter.atEntry([&] {
    Value kept = emitter.integer(0);
    for (int64_t service : op.getServices())
      kept = emitter.add(kept,
                         emitter.loadWord(emitter.serviceState(
                             service, offsetof(abi::ServiceState, lastKept))));
    return emitter.compare(Compare::sge,
                           emitter.multiply(kept, emitter.integer(sparseRatio)),
                           emitter.count());
  });
  emitter.when(isDense, prefetch);
}

} // namespace ds::ir
