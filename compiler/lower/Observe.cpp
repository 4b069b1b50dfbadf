// Updates a feature's accumulator, laid out as KernelAbi.h says. A lane that is
// masked off adds zero to the sums, and counts in a spare bin, so no branch
// depends on the mask.
#include "compiler/lower/Lowerings.h"

namespace ds::ir {
namespace {

using FloatCompare = arith::CmpFPredicate;

struct Observation {
  Value element, value, weight, mask;
};

/// A value of each record in the tile, kept for a later loop.
struct Saved {
  Saved(Emitter &emitter, Value values) : type(getElementTypeOrSelf(values)) {
    first = emitter.atEntry([&] {
      return emitter.allocateScratch(abi::tileRecords * bytesOf(type));
    });
    emitter.store(emitter.spread(values), group(emitter));
  }

  Value group(Emitter &emitter) const {
    return emitter.advance(first, emitter.tileOffset, bytesOf(type));
  }
  Value load(Emitter &emitter) const {
    return emitter.load(emitter.widen(type), group(emitter));
  }

  Type type;
  Value first;
};

bool isForEveryRecord(ObserveOp op) {
  return op.getMask() && op.getMask().getDefiningOp<LiveOp>();
}

/// A processor overlaps only so many instructions, and behind a root or a
/// division those of an observation would use them up. It can wait for a loop
/// of its own if no other observation is to come between its records.
bool isBetterPutOff(ObserveOp op) {
  auto records = dyn_cast<RecordsOp>(op->getParentOp());
  FeatureType type = op.getFeature().getType();
  if (!records || type.getWeighted() || type.getElements() > 1)
    return false;
  auto slotOf = [](ObserveOp any) {
    return any.getFeature().getDefiningOp<FeatureOp>().getSlot();
  };
  bool isSlow = false;
  WalkResult rival = records.walk([&](Operation *other) {
    isSlow |= isa<MathOp, arith::DivFOp>(other);
    auto observe = dyn_cast<ObserveOp>(other);
    return WalkResult(
        success(!observe || observe == op || slotOf(observe) != slotOf(op)));
  });
  return isSlow && !rival.wasInterrupted();
}

class Observer {
public:
  Observer(Emitter &emitter, ObserveOp op, const Observation &observation)
      : emitter(emitter), op(op), type(op.getFeature().getType()),
        accumulator(emitter.in(op.getFeature())),
        layout(kindOf(type), type.getBins(), type.getWeighted()),
        element(emitter.confine(observation.element,
                                emitter.integer(int64_t(type.getElements())))),
        value(emitter.spread(observation.value)), weight(observation.weight),
        mask(observation.mask) {
    unordered = emitter.compare(FloatCompare::UNO, value, weight);
    isNan = both(mask, unordered);
    counts = both(both(mask, emitter.negate(unordered)),
                  emitter.compare(FloatCompare::UNE, weight, emitter.real(0)));
    // A narrower vector must still sum each record in its own lane.
    firstLane =
        emitter.lanes == abi::lanes
            ? emitter.integer(0)
            : both(emitter.firstPosition(), emitter.integer(abi::lanes - 1));
  }

  void run() {
    if (kindOf(type) == FeatureKind::Histogram)
      return addToBins(histogramKeys(),
                       emitter.select(isNan, emitter.real(1), weight));
    if (kindOf(type) == FeatureKind::Quantiles)
      addToBins(emitter.select(counts, sketchKeys(),
                               emitter.integer(abi::sketchSpareKey)),
                weight);
    if (!Emitter::isVector(element))
      return addToMoments(elementAddress(0), value, weight, mask);
    for (unsigned i = 0; i < emitter.lanes; ++i)
      addToMoments(emitter.advance(elementAddress(i), i * sizeof(double)),
                   emitter.lane(value, i), emitter.lane(weight, i),
                   emitter.lane(mask, i));
  }

private:
  static FeatureKind kindOf(FeatureType type) {
    if (type.getKind() == "moments")
      return FeatureKind::Moments;
    return type.getKind() == "histogram" ? FeatureKind::Histogram
                                         : FeatureKind::Quantiles;
  }

  Value both(Value a, Value b) { return emitter.both(a, b); }

  Value elementAddress(unsigned lane) {
    return emitter.advance(emitter.advance(accumulator, sizeof(abi::Range)),
                           emitter.lane(element, lane), layout.sizeBytes);
  }

  void addToMoments(Value rows, Value x, Value w, Value reached) {
    rows = emitter.advance(rows, firstLane, sizeof(double));
    auto address = [&](abi::Row row) {
      return emitter.advance(rows, uint64_t(row) * abi::lanes * sizeof(double));
    };
    auto read = [&](abi::Row row) {
      return emitter.load(x.getType(), address(row));
    };
    auto add = [&](abi::Row row, Value test, Value term) {
      Value masked = emitter.select(test, term, emitter.real(0));
      emitter.store(emitter.apply<arith::AddFOp>(read(row), masked),
                    address(row));
    };
    auto addToSums = [&](Value valid, Value origin) {
      Value deviation = emitter.apply<arith::SubFOp>(x, origin);
      Value weighted = emitter.apply<arith::MulFOp>(deviation, w);
      add(abi::Count, valid, w);
      add(abi::Sum, valid, emitter.apply<arith::MulFOp>(x, w));
      add(abi::Deviations, valid, weighted);
      add(abi::SquaredDeviations, valid,
          emitter.apply<arith::MulFOp>(weighted, deviation));
    };
    auto addAnything = [&] {
      Value isNumber = emitter.compare(FloatCompare::ORD, x, w);
      Value valid =
          both(both(reached, isNumber),
               emitter.compare(FloatCompare::UNE, w, emitter.real(0)));
      auto replace = [&](abi::Row row, Value test) {
        Value chosen = emitter.select(both(valid, test), x, read(row));
        emitter.store(chosen, address(row));
        return chosen;
      };
      Value min = read(abi::Min), max = read(abi::Max);
      Value origin =
          replace(abi::Origin, emitter.compare(FloatCompare::OGT, min, max));
      replace(abi::Min, emitter.compare(FloatCompare::OLT, x, min));
      replace(abi::Max, emitter.compare(FloatCompare::OGT, x, max));
      add(abi::Nan, both(reached, emitter.negate(isNumber)), emitter.real(1));
      addToSums(valid, origin);
    };
    if (type.getWeighted() || !isForEveryRecord(op))
      return addAnything();

    // Every record comes here, and nearly every value lies between its lane's
    // extremes. That rules out NaN and a first value too, and leaves the sums.
    Value isUsual = both(
        reached, both(emitter.compare(FloatCompare::OLE, read(abi::Min), x),
                      emitter.compare(FloatCompare::OLE, x, read(abi::Max))));
    emitter.rarely(emitter.any(emitter.negate(isUsual)), addAnything, [&] {
      addToSums(emitter.integer(1, 1), read(abi::Origin));
    });
  }

  /// As ds::sketchKey.
  Value sketchKeys() {
    auto integer = [&](uint64_t bits) {
      return emitter.integer(int64_t(bits));
    };
    Value bits = emitter.convert<arith::BitcastOp>(value, emitter.getI64Type());
    Value magnitude = emitter.apply<arith::ShRUIOp>(
        emitter.add(both(bits, integer(INT64_MAX)),
                    integer((1ULL << sketchDroppedBits) - 1)),
        integer(sketchDroppedBits));
    return emitter.select(
        emitter.compare(arith::CmpIPredicate::slt, bits, integer(0)),
        emitter.subtract(integer(sketchZeroKey), magnitude),
        emitter.add(integer(sketchZeroKey), magnitude));
  }

  Value histogramKeys() {
    auto range = [&](size_t offset) {
      return emitter.atEntry([&] {
        return emitter.load(emitter.getF64Type(),
                            emitter.advance(accumulator, offset));
      });
    };
    Value lo = range(offsetof(abi::Range, lo));
    auto bins = double(type.getBins());
    Value bin =
        emitter.apply<arith::MulFOp>(emitter.apply<arith::SubFOp>(value, lo),
                                     range(offsetof(abi::Range, binsPerUnit)));
    auto replace = [&](Value test, double by) {
      bin = emitter.select(test, emitter.real(by), bin);
    };
    replace(emitter.compare(FloatCompare::ULE, bin, emitter.real(0)), 0);
    replace(emitter.compare(FloatCompare::OGT, bin, emitter.real(bins - 1)),
            bins - 1);
    replace(emitter.compare(FloatCompare::OGE, value,
                            range(offsetof(abi::Range, hi))),
            bins);
    replace(emitter.compare(FloatCompare::OLT, value, lo), -1);
    replace(emitter.compare(FloatCompare::OEQ, weight, emitter.real(0)),
            bins + 2);
    replace(unordered, bins + 1);
    bin = emitter.select(mask, bin, emitter.real(bins + 2));
    return emitter.add(
        emitter.convert<arith::FPToSIOp>(bin, emitter.getI32Type()),
        emitter.integer(1, 32));
  }

  /// Lanes are far cheaper to reload than to extract; `volatile` keeps LLVM
  /// from turning the one back into the other.
  SmallVector<Value> throughMemory(Value all) {
    if (!Emitter::isVector(all))
      return SmallVector<Value>(emitter.lanes, all);
    Type scalar = getElementTypeOrSelf(all);
    Value place = emitter.allocateScratch(emitter.lanes * bytesOf(scalar));
    emitter.store(all, place);
    SmallVector<Value> parts;
    for (unsigned i = 0; i < emitter.lanes; ++i)
      parts.push_back(emitter.make<LLVM::LoadOp>(
          scalar, emitter.advance(place, i * bytesOf(scalar)), 1, true));
    return parts;
  }

  void addToBins(Value keys, Value weights) {
    if (type.getWeighted())
      return addToBins(throughMemory(keys), throughMemory(weights));
    if (type.getElements() > 1 || !isa<RecordsOp>(op->getParentOp()))
      return addToBins(throughMemory(keys), throughMemory(emitter.integer(1)));

    // Counts come out the same in any order, so they can wait for a loop of
    // their own, where no store waits for a long computation of its address.
    emitter.afterLoop.emplace_back(
        [later = *this, saved = Saved(emitter, keys)]() mutable {
          later.countSaved(saved);
        });
  }

  void countSaved(const Saved &saved) {
    element = emitter.integer(0);
    emitter.forEachGroup([&] {
      SmallVector<Value> keys;
      for (unsigned i = 0; i < emitter.lanes; ++i)
        keys.push_back(
            emitter.load(saved.type, emitter.advance(saved.group(emitter),
                                                     i * bytesOf(saved.type))));
      addToBins(keys, throughMemory(emitter.integer(1)));
    });
  }

  void addToBins(const SmallVector<Value> &keys,
                 const SmallVector<Value> &amounts) {
    bool isWeighted = type.getWeighted();
    SmallVector<std::pair<Value, Value>> flags;
    Value isAnyNew = emitter.integer(0, 1);
    for (unsigned i = 0; i < emitter.lanes; ++i) {
      Value base = elementAddress(i), key = keys[i];
      if (!key.getType().isInteger(64))
        key = emitter.convert<arith::ExtUIOp>(key, emitter.getI64Type());
      Value bin = emitter.advance(emitter.advance(base, layout.binsOffset), key,
                                  layout.binBytes);
      if (isWeighted)
        bin = emitter.advance(emitter.advance(bin, i * sizeof(double)),
                              firstLane, sizeof(double));
      Value old = emitter.load(amounts[i].getType(), bin);
      emitter.store(isWeighted ? emitter.apply<arith::AddFOp>(old, amounts[i])
                               : emitter.add(old, amounts[i]),
                    bin);
      if (kindOf(type) == FeatureKind::Quantiles) {
        flags.emplace_back(base, key);
        isAnyNew = emitter.apply<arith::OrIOp>(
            isAnyNew, isWeighted ? emitter.compare(FloatCompare::OEQ, old,
                                                   emitter.real(0))
                                 : emitter.compare(arith::CmpIPredicate::eq,
                                                   old, emitter.integer(0)));
      }
    }
    if (flags.empty())
      return;
    emitter.rarely(isAnyNew, [&] {
      for (auto [base, key] : flags)
        emitter.store(
            emitter.integer(1, 8),
            emitter.advance(emitter.advance(base, layout.flagsOffset),
                            emitter.apply<arith::DivUIOp>(
                                key, emitter.integer(abi::sketchGroupBins))));
    });
  }

  Emitter &emitter;
  ObserveOp op;
  FeatureType type;
  Value accumulator;
  abi::ElementLayout layout;
  Value element, value, weight, mask;
  Value unordered, isNan, counts, firstLane;
};

} // namespace

void lowerOp(Emitter &emitter, ObserveOp op) {
  Observation observation{emitter.in(op.getElement()),
                          emitter.in(op.getValue()), emitter.in(op.getWeight()),
                          emitter.maskOf(op)};
  if (emitter.lanes == 1 || !isBetterPutOff(op))
    return Observer(emitter, op, observation).run();
  std::optional<Saved> masks;
  if (!isForEveryRecord(op))
    masks.emplace(emitter, emitter.convert<arith::ExtSIOp>(
                               observation.mask, emitter.getI64Type()));
  emitter.afterLoop.emplace_back([&emitter, op, masks,
                                  values = Saved(emitter,
                                                 observation.value)]() mutable {
    emitter.forEachGroup([&] {
      Value zero = emitter.integer(0);
      Value mask = masks ? emitter.compare(arith::CmpIPredicate::slt,
                                           masks->load(emitter), zero)
                         : emitter.liveLanes();
      Observer(emitter, op, {zero, values.load(emitter), emitter.real(1), mask})
          .run();
    });
  });
}

void lowerOp(Emitter &emitter, RangeOp op) {
  Value accumulator = emitter.in(op.getFeature());
  Value lo = emitter.in(op.getLo()), hi = emitter.in(op.getHi());
  Value bins = emitter.real(double(op.getFeature().getType().getBins()));
  Value binsPerUnit =
      emitter.apply<arith::DivFOp>(bins, emitter.apply<arith::SubFOp>(hi, lo));
  emitter.store(lo, emitter.advance(accumulator, offsetof(abi::Range, lo)));
  emitter.store(hi, emitter.advance(accumulator, offsetof(abi::Range, hi)));
  emitter.store(
      binsPerUnit,
      emitter.advance(accumulator, offsetof(abi::Range, binsPerUnit)));
}

} // namespace ds::ir
