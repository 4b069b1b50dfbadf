#include "compiler/device/OrderedSums.h"

#include "abi/FoldedFeature.h"
#include "compiler/device/Plan.h"
#include "compiler/lower/Lowerings.h"

#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

namespace ds::ir {
namespace {

constexpr int64_t warpThreads = 32;
/// A larger one would leave room for fewer blocks at a time.
constexpr uint64_t mostSharedAccumulatorBytes = 8 << 10;

uint64_t featureSlotOf(Operation *op) {
  return op->getOperand(0).getDefiningOp<FeatureOp>().getSlot();
}

} // namespace

void OrderedSums::separate(FunctionOp function, const Image &image) {
  SmallVector<Operation *> ordered;
  function.walk([&](Operation *op) {
    if (isOrdered(op))
      ordered.push_back(op);
  });
  for (Operation *op : ordered) {
    CodeBuilder builder(op->getLoc(), op);
    auto whole = op->getOperand(0).getDefiningOp<FeatureOp>();
    FeatureType type = whole.getType();
    if (isCounting(op))
      builder.clone(*op);
    if (type.getKind() == "quantiles")
      type =
          builder.getType<FeatureType>("moments", type.getElements(), 0, false);
    op->setOperand(
        0, builder.make<FeatureOp>(type, whole.getLabel(),
                                   featuresOf(image).size() + whole.getSlot()));
  }
}

bool OrderedSums::takes(Operation *op, const Image &image) {
  return isa<ObserveOp, CovaryOp, LocateOp>(op) &&
         featureSlotOf(op) >= featuresOf(image).size();
}

OrderedSums::OrderedSums(ThreadEmitter &emitter) : emitter(emitter) {
  emitter.source.walk([&](Operation *op) {
    if (!takes(op, emitter.image))
      return;
    ops.push_back(op);
    for (Value value : observedValuesOf(op))
      slots.try_emplace(value, slots.size() + 1);
  });
  if (ops.empty())
    return;
  shared = emitter.allocateShared((slots.size() + 1) *
                                  abi::device::blockThreads * sizeof(int64_t));
  reached = emitter.allocateWord();
  placeAccumulators();
}

void OrderedSums::placeAccumulators() {
  std::vector<const Feature *> features = featuresOf(emitter.image);
  uint64_t spareBytes = (mostObservedValues - slots.size()) *
                        abi::device::blockThreads * sizeof(int64_t);
  for (Operation *op : ops) {
    uint64_t slot = featureSlotOf(op);
    if (accumulators.contains(slot))
      continue;
    Accumulator &own = accumulators[slot];
    Feature part = abi::foldedPart(*features[slot - features.size()]);
    own.sizeBytes = abi::accumulatorBytes(part);
    Value all = emitter.frameEntry(offsetof(abi::Frame, features), slot);
    own.used = own.home = emitter.atEntry(
        [&] { return emitter.advance(all, emitter.block, own.sizeBytes); });
    // A histogram's range is read before anything is copied.
    if (part.kind != FeatureKind::Histogram &&
        own.sizeBytes <= std::min(spareBytes, mostSharedAccumulatorBytes)) {
      own.used = emitter.allocateShared(own.sizeBytes);
      spareBytes -= own.sizeBytes;
    }
  }
}

// The barriers of addAll() order these with the sums.
void OrderedSums::copyAccumulators(Direction direction) {
  for (const auto &[slot, own] : accumulators) {
    if (own.used == own.home)
      continue;
    auto [to, from] = direction == Direction::In
                          ? std::pair(own.used, own.home)
                          : std::pair(own.home, own.used);
    emitter.repeat(emitter.thread,
                   emitter.integer(int64_t(own.sizeBytes / sizeof(int64_t))),
                   abi::device::blockThreads, [&](Value i) {
                     emitter.store(emitter.loadWord(emitter.advance(
                                       from, i, sizeof(int64_t))),
                                   emitter.advance(to, i, sizeof(int64_t)));
                   });
  }
}

Value OrderedSums::slotAddress(size_t slot, Value thread) {
  return emitter.advance(
      emitter.advance(shared,
                      slot * abi::device::blockThreads * sizeof(int64_t)),
      thread, sizeof(int64_t));
}

void OrderedSums::begin() {
  if (!ops.empty())
    emitter.store(emitter.integer(0), reached);
}

void OrderedSums::leave(Operation *op) {
  for (Value value : observedValuesOf(op))
    emitter.store(emitter.in(value), slotAddress(slots[value], emitter.thread));
  Value bit = emitter.select(
      emitter.maskOf(cast<MaskedOp>(op)),
      emitter.integer(int64_t(1ULL << (llvm::find(ops, op) - ops.begin()))),
      emitter.integer(0));
  emitter.store(emitter.apply<arith::OrIOp>(emitter.loadWord(reached), bit),
                reached);
}

void OrderedSums::add(Operation *op, Value thread) {
  emitter.mapping.map(op->getOperand(0),
                      accumulators.at(featureSlotOf(op)).used);
  for (Value value : op->getOperands().drop_front())
    emitter.mapping.map(
        value,
        value.getType().isInteger(1) ? emitter.integer(1, 1)
        : slots.contains(value)
            ? emitter.load(value.getType(), slotAddress(slots[value], thread))
            : emitter.clone(*value.getDefiningOp())->getResult(0));
  llvm::TypeSwitch<Operation *>(op).Case<ObserveOp, CovaryOp, LocateOp>(
      [&](auto typed) { lowerOp(emitter, typed); });
}

void OrderedSums::addAll() {
  using Compare = arith::CmpIPredicate;
  constexpr int64_t warps = abi::device::blockThreads / warpThreads;
  if (ops.empty())
    return;
  emitter.store(emitter.loadWord(reached), slotAddress(0, emitter.thread));
  emitter.barrier();
  std::map<int64_t, SmallVector<size_t>> byWarp;
  for (auto [bit, op] : llvm::enumerate(ops))
    byWarp[int64_t(featureSlotOf(op) % warps)].push_back(bit);
  for (const auto &[warp, bits] : byWarp) {
    Value lane = emitter.tileOffset =
        emitter.subtract(emitter.thread, emitter.integer(warp * warpThreads));
    auto addRecord = [&](Value thread) {
      Value flags = emitter.loadWord(slotAddress(0, thread));
      for (size_t bit : bits)
        emitter.when(
            emitter.compare(
                Compare::ne,
                emitter.both(flags, emitter.integer(int64_t(1ULL << bit))),
                emitter.integer(0)),
            [&] { add(ops[bit], thread); });
    };
    emitter.when(
        emitter.compare(Compare::ult, lane, emitter.integer(abi::lanes)), [&] {
          emitter.repeat(lane, emitter.integer(abi::device::blockThreads),
                         abi::lanes, addRecord);
        });
  }
  emitter.barrier();
}

} // namespace ds::ir
