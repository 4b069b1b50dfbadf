// Updates a feature's accumulator, laid out as KernelAbi.h says. A lane that is
// masked off adds zero to the sums, and counts in a spare bin: no branch is
// needed.
#include "compiler/lower/Lowerings.h"

namespace ds::ir {
namespace {

using Compare = arith::CmpFPredicate;

class Observer {
public:
  Observer(Emitter &emitter, FeatureType type, Value accumulator,
           const Observation &observation)
      : emitter(emitter), type(type), accumulator(accumulator),
        layout(kindOf(type), type.getBins(), type.getWeighted()),
        element(emitter.confine(observation.element,
                                emitter.integer(int64_t(type.getElements())))),
        value(emitter.spread(observation.value)), weight(observation.weight) {
    Value unordered = emitter.compare(Compare::UNO, value, weight);
    isNan = both(observation.mask, unordered);
    counts = both(both(observation.mask, emitter.negate(unordered)),
                  emitter.compare(Compare::UNE, weight, emitter.real(0)));
    // One record at a time must still sum in that record's lane.
    firstLane = emitter.lanes > 1
                    ? emitter.integer(0)
                    : both(emitter.tileOffset, emitter.integer(abi::lanes - 1));
  }

  void run() {
    if (kindOf(type) == FeatureKind::Histogram)
      return addToBins(histogramKeys(),
                       emitter.select(isNan, emitter.real(1), weight));
    if (!Emitter::isVector(element))
      addToMoments(elementAddress(0), value, weight, counts, isNan);
    else
      for (unsigned i = 0; i < emitter.lanes; ++i)
        addToMoments(emitter.advance(elementAddress(i), i * sizeof(double)),
                     emitter.lane(value, i), emitter.lane(weight, i),
                     emitter.lane(counts, i), emitter.lane(isNan, i));
    if (kindOf(type) == FeatureKind::Quantiles)
      addToBins(emitter.select(counts, sketchKeys(),
                               emitter.integer(abi::sketchSpareKey)),
                weight);
  }

private:
  static FeatureKind kindOf(FeatureType type) {
    if (type.getKind() == "moments")
      return FeatureKind::Moments;
    return type.getKind() == "histogram" ? FeatureKind::Histogram
                                         : FeatureKind::Quantiles;
  }

  Value both(Value a, Value b) { return emitter.apply<arith::AndIOp>(a, b); }

  Value elementAddress(unsigned lane) {
    return emitter.advance(emitter.advance(accumulator, sizeof(abi::Range)),
                           emitter.lane(element, lane), layout.sizeBytes);
  }

  void addToMoments(Value rows, Value x, Value w, Value valid, Value nan) {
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
    auto replace = [&](abi::Row row, Value test) {
      Value chosen = emitter.select(both(valid, test), x, read(row));
      emitter.store(chosen, address(row));
      return chosen;
    };
    Value min = read(abi::Min), max = read(abi::Max);
    Value origin =
        replace(abi::Origin, emitter.compare(Compare::OGT, min, max));
    replace(abi::Min, emitter.compare(Compare::OLT, x, min));
    replace(abi::Max, emitter.compare(Compare::OGT, x, max));
    Value deviation = emitter.apply<arith::SubFOp>(x, origin);
    Value weighted = emitter.apply<arith::MulFOp>(deviation, w);
    add(abi::Nan, nan, emitter.real(1));
    add(abi::Count, valid, w);
    add(abi::Sum, valid, emitter.apply<arith::MulFOp>(x, w));
    add(abi::Deviations, valid, weighted);
    add(abi::SquaredDeviations, valid,
        emitter.apply<arith::MulFOp>(weighted, deviation));
  }

  /// As ds::sketchKey.
  Value sketchKeys() {
    auto integer = [&](uint64_t bits) {
      return emitter.integer(int64_t(bits));
    };
    Value bits = emitter.convert<arith::BitcastOp>(value, emitter.getI64Type());
    Value magnitude = emitter.apply<arith::ShRUIOp>(
        emitter.apply<arith::AddIOp>(both(bits, integer(INT64_MAX)),
                                     integer((1ULL << sketchDroppedBits) - 1)),
        integer(sketchDroppedBits));
    return emitter.select(
        emitter.compare(arith::CmpIPredicate::slt, bits, integer(0)),
        emitter.apply<arith::SubIOp>(integer(sketchZeroKey), magnitude),
        emitter.apply<arith::AddIOp>(integer(sketchZeroKey), magnitude));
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
    replace(emitter.compare(Compare::ULE, bin, emitter.real(0)), 0);
    replace(emitter.compare(Compare::OGT, bin, emitter.real(bins - 1)),
            bins - 1);
    replace(
        emitter.compare(Compare::OGE, value, range(offsetof(abi::Range, hi))),
        bins);
    replace(emitter.compare(Compare::OLT, value, lo), -1);
    replace(emitter.negate(counts), bins + 2);
    replace(isNan, bins + 1);
    return emitter.apply<arith::AddIOp>(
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

  void addToBins(Value allKeys, Value allWeights) {
    bool isWeighted = type.getWeighted();
    SmallVector<Value> keys = throughMemory(allKeys);
    SmallVector<Value> amounts =
        throughMemory(isWeighted ? allWeights : emitter.integer(1));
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
                               : emitter.apply<arith::AddIOp>(old, amounts[i]),
                    bin);
      if (kindOf(type) == FeatureKind::Quantiles)
        emitter.store(
            emitter.integer(1, 8),
            emitter.advance(emitter.advance(base, layout.flagsOffset),
                            emitter.apply<arith::DivUIOp>(
                                key, emitter.integer(abi::sketchGroupBins))));
    }
  }

  Emitter &emitter;
  FeatureType type;
  Value accumulator;
  abi::ElementLayout layout;
  Value element, value, weight;
  Value isNan, counts, firstLane;
};

} // namespace

void lowerObserve(Emitter &emitter, FeatureType type, Value accumulator,
                  const Observation &observation) {
  Observer(emitter, type, accumulator, observation).run();
}

void lowerRange(Emitter &emitter, FeatureType type, Value accumulator, Value lo,
                Value hi) {
  Value binsPerUnit =
      emitter.apply<arith::DivFOp>(emitter.real(double(type.getBins())),
                                   emitter.apply<arith::SubFOp>(hi, lo));
  emitter.store(lo, emitter.advance(accumulator, offsetof(abi::Range, lo)));
  emitter.store(hi, emitter.advance(accumulator, offsetof(abi::Range, hi)));
  emitter.store(
      binsPerUnit,
      emitter.advance(accumulator, offsetof(abi::Range, binsPerUnit)));
}

} // namespace ds::ir
