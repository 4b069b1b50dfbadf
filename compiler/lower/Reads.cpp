// Reading fields, and asking for them ahead of time.
#include "compiler/lower/Lowerings.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/SetVector.h"

namespace ds::ir {
namespace {

using Compare = arith::CmpIPredicate;

constexpr uint64_t lineBytes = 64;
/// If fewer than one record in this many is kept, most lines of a field that
/// is only copied are never needed.
constexpr int64_t sparseRatio = 32;
/// Up to here, loading whole records and shuffling beats a load for each lane.
constexpr uint64_t shuffledComponents = 4;

void prefetchGroup(Emitter &emitter, Value first, uint64_t stride,
                   uint64_t sizeBytes) {
  uint64_t step = stride > abi::paddedStrideBytes ? stride : lineBytes;
  for (uint64_t at = 0; at < sizeBytes; at += step)
    emitter.prefetch(emitter.advance(first, at));
}

/// A processor fetches ahead by itself along each stream that it notices, also
/// while the kernel is busy with other things. So the next window is asked for
/// in several parts at once, each of which becomes such a stream.
void prefetchNextWindow(Emitter &emitter, Value field, uint64_t stride) {
  uint64_t parts = emitter.lanes * stride > 2 * lineBytes ? 4 : 2;
  auto bytesInPart = [&](Value records) {
    return emitter.apply<arith::DivUIOp>(
        emitter.multiply(records, emitter.integer(int64_t(stride))),
        emitter.integer(int64_t(parts)));
  };
  Value window = emitter.frameWord(offsetof(abi::Frame, windowRecords));
  Value done = emitter.both(emitter.frameWord(offsetof(abi::Frame, first)),
                            emitter.subtract(window, emitter.integer(1)));
  Value next = emitter.advance(
      emitter.advance(field, emitter.subtract(window, done), stride),
      bytesInPart(done));
  Value first = stride % parts == 0
                    ? emitter.advance(next, emitter.tileOffset, stride / parts)
                    : emitter.advance(next, bytesInPart(emitter.tileOffset));
  for (uint64_t part = 0; part < parts; ++part)
    for (uint64_t at = 0; at < emitter.lanes * stride / parts; at += lineBytes)
      emitter.prefetch(emitter.advance(
          emitter.advance(first, bytesInPart(window), part), at));
}

/// Where a field is read only here and there, each read may be the first of its
/// page. So the page is looked up two tiles ahead.
void touchPagesAhead(Emitter &emitter) {
  constexpr size_t mostFields = 16;
  for (auto [index, field] : llvm::enumerate(
           emitter.source.getLayout().getValue().take_front(mostFields)))
    emitter.prefetch(
        emitter.advance(emitter.fieldAddress(index), emitter.count(),
                        2 * cast<FieldAttr>(field).getStrideBytes()));
}

/// Four records of three 8-byte components. AVX2 shuffles cheaply only within
/// each half of a register, so each half is loaded with two whole records.
Value readOfTriples(Emitter &emitter, Type type, Value first,
                    uint64_t component) {
  auto pairs = [&](uint64_t pair) {
    auto half = [&](uint64_t index) {
      return emitter.load(VectorType::get(2, type),
                          emitter.advance(first, index * 2 * bytesOf(type)));
    };
    Value low = half(pair);
    return emitter.slice(low, half(pair + 3), 0, 4);
  };
  auto own = int64_t(component % 2), next = int64_t((component + 3) % 2);
  Value even = pairs(component / 2);
  return emitter.make<vector::ShuffleOp>(
      even, pairs((component + 3) / 2),
      ArrayRef<int64_t>{own, 4 + next, 2 + own, 6 + next});
}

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
  if (emitter.vectors == Isa::Avx2 && emitter.lanes == 4 && components == 3 &&
      size == 8 && stride == 24 &&
      matchPattern(component, m_ConstantInt(&known)))
    return readOfTriples(emitter, type, first, known.getZExtValue());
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

void prefetchSurvivors(Emitter &emitter, Operation *loop) {
  if (!emitter.isSifted()) {
    if (isa<SieveOp>(loop))
      touchPagesAhead(emitter);
    return;
  }
  SetVector<uint64_t> fields;
  loop->walk([&](ReadOp read) { fields.insert(read.getField()); });
  for (SieveOp sieve : emitter.source.getOps<SieveOp>())
    if (sieve->isBeforeInBlock(loop))
      sieve.walk([&](ReadOp read) { fields.remove(read.getField()); });
  if (fields.empty())
    return;
  emitter.forEachGroup([&] {
    for (uint64_t field : fields) {
      uint64_t stride = emitter.source.getField(field).getStrideBytes();
      Value first = emitter.advance(emitter.fieldAddress(field),
                                    emitter.tileOffset, stride);
      prefetchGroup(emitter, first, stride, emitter.lanes * stride);
      // A group need not begin where a line does.
      emitter.prefetch(emitter.advance(first, emitter.lanes * stride - 1));
    }
  });
}

void lowerOp(Emitter &emitter, PrefetchOp op) {
  uint64_t index = *emitter.source.findField(op.getField());
  uint64_t stride = emitter.source.getField(index).getStrideBytes();
  // A field that is always read may have to keep memory busy without the rest.
  uint64_t streams = llvm::count_if(
      op->getBlock()->getOps<PrefetchOp>(), [&](PrefetchOp other) {
        return other.getServices().empty() || !op.getServices().empty();
      });
  auto prefetchAhead = [&] {
    if (streams == 1 && op.getServices().empty() &&
        stride <= abi::paddedStrideBytes)
      return prefetchNextWindow(emitter, emitter.fieldAddress(index), stride);
    Value first = emitter.advance(emitter.fieldAddress(index),
                                  emitter.tileOffset, stride);
    uint64_t ahead =
        std::max(prefetchAheadBytes(streams), 4 * abi::lanes * stride);
    prefetchGroup(emitter, emitter.advance(first, ahead), stride,
                  emitter.lanes * stride);
  };
  if (op.getServices().empty())
    return prefetchAhead();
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
  emitter.when(isDense, prefetchAhead);
}

} // namespace ds::ir
