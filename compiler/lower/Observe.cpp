// Updates a feature's accumulator, laid out as KernelAbi.h says. A lane that is
// masked off adds zero to the sums, and counts in a spare bin, so no branch
// depends on the mask.
#include "compiler/lower/Lowerings.h"

#include "llvm/ADT/SmallVectorExtras.h"

namespace ds::ir {
namespace {

using FloatCompare = arith::CmpFPredicate;

struct Observation {
  Value element, value, weight, mask;
};

/// A value of each record in the tile, kept for a later loop.
struct Saved {
  Saved(Emitter &emitter, Value values) : type(getElementTypeOrSelf(values)) {
    first = emitter.saved.lookup(values);
    if (first)
      return;
    first = emitter.saved[values] = emitter.atEntry([&] {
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

FeatureKind kindOf(FeatureType type) {
  if (type.getKind() == "moments")
    return FeatureKind::Moments;
  return type.getKind() == "histogram" ? FeatureKind::Histogram
                                       : FeatureKind::Quantiles;
}

abi::ExtrasLayout extrasOf(FeatureType type, uint64_t labelLength) {
  return {{kindOf(type), type.getBins(), type.getWeighted()},
          type.getElements(),
          labelLength};
}

/// A narrower vector must still sum each record in its own lane.
Value firstLaneOf(Emitter &emitter) {
  return emitter.lanes == abi::lanes
             ? emitter.integer(0)
             : emitter.both(emitter.firstPosition(),
                            emitter.integer(abi::lanes - 1));
}

/// Whether a record is reached, and has numbers and a weight that count.
Value isCounted(Emitter &emitter, Value mask, Value x, Value y, Value weight) {
  return emitter.both(
      emitter.both(mask, emitter.compare(FloatCompare::ORD, x, y)),
      emitter.compare(FloatCompare::ONE, weight, emitter.real(0)));
}

/// Replaces the list in `rows` by `found`, if that sorts before it.
void keepFirst(Emitter &emitter, Value rows, const SmallVector<Value> &found,
               Value counted) {
  auto address = [&](size_t row) {
    return emitter.advance(rows, row * abi::ExtrasLayout::rowBytes);
  };
  Type type = found[0].getType();
  Value mayBeFirst =
      emitter.both(counted, emitter.compare(FloatCompare::OLE, found[0],
                                            emitter.load(type, address(0))));
  emitter.rarely(emitter.any(mayBeFirst), [&] {
    SmallVector<Value> kept(found.size());
    Value isFirst = emitter.integer(0, 1);
    for (size_t row = found.size(); row-- > 0;) {
      kept[row] = emitter.load(type, address(row));
      isFirst = emitter.apply<arith::OrIOp>(
          emitter.compare(FloatCompare::OLT, found[row], kept[row]),
          emitter.both(isFirst, emitter.compare(FloatCompare::ULE, found[row],
                                                kept[row])));
    }
    isFirst = emitter.both(isFirst, counted);
    for (size_t row = 0; row < found.size(); ++row)
      emitter.store(emitter.select(isFirst, found[row], kept[row]),
                    address(row));
  });
}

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
    firstLane = firstLaneOf(emitter);
  }

  void run() {
    if (kindOf(type) == FeatureKind::Histogram)
      return addToBins(histogramKeys(),
                       emitter.select(isNan, emitter.real(1), weight));
    if (kindOf(type) == FeatureKind::Quantiles)
      addToBins(sketchKeys(), weight);
    if (!Emitter::isVector(element))
      return addToMoments(elementAddress(0), value, weight, mask);
    for (unsigned i = 0; i < emitter.lanes; ++i)
      addToMoments(emitter.advance(elementAddress(i), i * sizeof(double)),
                   emitter.lane(value, i), emitter.lane(weight, i),
                   emitter.lane(mask, i));
  }

  std::pair<Value, Value> findBin() {
    Value base = elementAddress(0);
    if (kindOf(type) == FeatureKind::Histogram)
      return {binAddress(base, histogramKeys()), Value()};
    Value key = sketchKeys();
    return {binAddress(base, key), flagAddress(base, key)};
  }

private:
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
    auto isValid = [&] {
      return both(both(reached, emitter.compare(FloatCompare::ORD, x, x)),
                  emitter.compare(FloatCompare::ONE, w, emitter.real(0)));
    };
    if (type.getWeighted())
      followMean(emitter,
                 CentredSums{x, address(abi::Origin), address(abi::Deviations)},
                 address(abi::SquaredDeviations), read(abi::Count), w,
                 isValid());
    auto addAnything = [&] {
      Value valid = isValid();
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
      add(abi::Nan, both(reached, emitter.compare(FloatCompare::UNO, x, w)),
          emitter.real(1));
      addToSums(valid, origin);
    };

    // Nearly every value lies between its lane's extremes. That rules out NaN
    // and a first value too, and leaves the sums.
    Value isUsual = both(emitter.compare(FloatCompare::OLE, read(abi::Min), x),
                         emitter.compare(FloatCompare::OLE, x, read(abi::Max)));
    if (type.getWeighted())
      isUsual = both(isUsual, emitter.compare(FloatCompare::ORD, w, w));
    bool isForAll = !type.getWeighted() && isForEveryRecord(op);
    Value isUnusual = isForAll ? emitter.negate(both(reached, isUsual))
                               : both(reached, emitter.negate(isUsual));
    emitter.rarely(emitter.any(isUnusual), addAnything, [&] {
      addToSums(isForAll             ? emitter.integer(1, 1)
                : type.getWeighted() ? isValid()
                                     : reached,
                read(abi::Origin));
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
    Value key = emitter.select(
        emitter.compare(arith::CmpIPredicate::slt, bits, integer(0)),
        emitter.subtract(integer(sketchZeroKey), magnitude),
        emitter.add(integer(sketchZeroKey), magnitude));
    return emitter.select(counts, key, integer(abi::sketchSpareKey));
  }

  Value binAddress(Value base, Value key) {
    if (!key.getType().isInteger(64))
      key = emitter.convert<arith::ExtUIOp>(key, emitter.getI64Type());
    return emitter.advance(emitter.advance(base, layout.binsOffset), key,
                           layout.binBytes);
  }

  Value flagAddress(Value base, Value key) {
    return emitter.advance(emitter.advance(base, layout.flagsOffset),
                           emitter.apply<arith::DivUIOp>(
                               key, emitter.integer(abi::sketchGroupBins)));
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
    emitter.inNextLoop.emplace_back(
        [later = *this, saved = Saved(emitter, keys)]() mutable {
          later.countSaved(saved);
        });
  }

  void countSaved(const Saved &saved) {
    element = emitter.integer(0);
    SmallVector<Value> keys;
    for (unsigned i = 0; i < emitter.lanes; ++i)
      keys.push_back(
          emitter.load(saved.type, emitter.advance(saved.group(emitter),
                                                   i * bytesOf(saved.type))));
    addToBins(keys, throughMemory(emitter.integer(1)));
  }

  void addToBins(const SmallVector<Value> &keys,
                 const SmallVector<Value> &amounts) {
    bool isWeighted = type.getWeighted();
    SmallVector<std::pair<Value, Value>> flags;
    Value isAnyNew = emitter.integer(0, 1);
    for (unsigned i = 0; i < emitter.lanes; ++i) {
      Value base = elementAddress(i), key = keys[i];
      Value bin = binAddress(base, key);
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
        emitter.store(emitter.integer(1, 8), flagAddress(base, key));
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

Observation observationOf(Emitter &emitter, ObserveOp op) {
  return {emitter.in(op.getElement()), emitter.in(op.getValue()),
          emitter.in(op.getWeight()), emitter.maskOf(op)};
}

} // namespace

std::pair<Value, Value> findBin(Emitter &emitter, ObserveOp op) {
  return Observer(emitter, op, observationOf(emitter, op)).findBin();
}

void lowerOp(Emitter &emitter, ObserveOp op) {
  Observation observation = observationOf(emitter, op);
  if (emitter.lanes == 1 || !isBetterPutOff(op))
    return Observer(emitter, op, observation).run();
  std::optional<Saved> masks;
  if (!isForEveryRecord(op))
    masks.emplace(emitter, emitter.convert<arith::ExtSIOp>(
                               observation.mask, emitter.getI64Type()));
  emitter.inNextLoop.emplace_back([&emitter, op, masks,
                                   values = Saved(
                                       emitter, observation.value)]() mutable {
    Value zero = emitter.integer(0);
    Value mask = masks ? emitter.compare(arith::CmpIPredicate::slt,
                                         masks->load(emitter), zero)
                       : emitter.liveLanes();
    Observer(emitter, op, {zero, values.load(emitter), emitter.real(1), mask})
        .run();
  });
}

void lowerOp(Emitter &emitter, CovaryOp op) {
  Value x = emitter.spread(emitter.in(op.getX()));
  Value y = emitter.spread(emitter.in(op.getY()));
  Value weight = emitter.in(op.getWeight());
  Value counted = isCounted(emitter, emitter.maskOf(op), x, y, weight);
  Value rows = emitter.advance(
      emitter.advance(emitter.in(op.getFeature()),
                      extrasOf(op.getFeature().getType(), 0).pairsOffset +
                          op.getPair() * abi::ExtrasLayout::pairBytes),
      firstLaneOf(emitter), sizeof(double));
  auto address = [&](abi::PairRow row) {
    return emitter.advance(rows, uint64_t(row) * abi::ExtrasLayout::rowBytes);
  };
  auto read = [&](abi::PairRow row) {
    return emitter.load(x.getType(), address(row));
  };
  followMean(emitter,
             {CentredSums{x, address(abi::OriginX), address(abi::DeviationsX)},
              CentredSums{y, address(abi::OriginY), address(abi::DeviationsY)}},
             address(abi::Products), read(abi::PairCount), weight, counted);
  Value isFirst = emitter.both(
      counted,
      emitter.compare(FloatCompare::UNO, read(abi::OriginX), emitter.real(0)));
  auto deviation = [&](abi::PairRow row, Value value) {
    Value origin = emitter.select(isFirst, value, read(row));
    emitter.store(origin, address(row));
    return emitter.apply<arith::SubFOp>(value, origin);
  };
  auto add = [&](abi::PairRow row, Value term) {
    Value masked = emitter.select(counted, term, emitter.real(0));
    emitter.store(emitter.apply<arith::AddFOp>(read(row), masked),
                  address(row));
  };
  Value weightedX =
      emitter.apply<arith::MulFOp>(deviation(abi::OriginX, x), weight);
  Value deviationY = deviation(abi::OriginY, y);
  add(abi::PairCount, weight);
  add(abi::DeviationsX, weightedX);
  add(abi::DeviationsY, emitter.apply<arith::MulFOp>(deviationY, weight));
  add(abi::Products, emitter.apply<arith::MulFOp>(weightedX, deviationY));
}

void lowerOp(Emitter &emitter, LocateOp op) {
  FeatureType type = op.getFeature().getType();
  abi::ExtrasLayout layout = extrasOf(type, op.getLabel().size());
  Value element = emitter.confine(emitter.in(op.getElement()),
                                  emitter.integer(int64_t(type.getElements())));
  SmallVector<Value> found = {emitter.spread(emitter.in(op.getValue()))};
  for (Value each : op.getLabel())
    found.push_back(emitter.spread(emitter.in(each)));
  Value counted = isCounted(emitter, emitter.maskOf(op), found[0], found[0],
                            emitter.in(op.getWeight()));
  Value first = emitter.advance(
      emitter.advance(emitter.in(op.getFeature()), layout.extremesOffset),
      firstLaneOf(emitter), sizeof(double));
  auto locate = [&](unsigned lane, SmallVector<Value> list, Value counts) {
    Value rows =
        emitter.advance(emitter.advance(first, lane * sizeof(double)),
                        emitter.lane(element, lane), 2 * layout.extremeBytes);
    keepFirst(emitter, rows, list, counts);
    list[0] = emitter.make<arith::NegFOp>(list[0]);
    keepFirst(emitter, emitter.advance(rows, layout.extremeBytes), list,
              counts);
  };
  if (!Emitter::isVector(element))
    return locate(0, found, counted);
  for (unsigned i = 0; i < emitter.lanes; ++i)
    locate(i,
           llvm::map_to_vector(found,
                               [&](Value all) { return emitter.lane(all, i); }),
           emitter.lane(counted, i));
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
