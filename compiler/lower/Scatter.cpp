// The record loop only leaves each record's key, weight and values in the
// scratch area, a vector at a time, and then lists those that have a weight,
// unless all have. In a function of its own, the driver finds their rows, and a
// loop adds to those. So no branch depends on a record, no store waits for a
// long computation of its address, and any thread can do all but the adding.
#include "compiler/lower/Lowerings.h"
#include "runtime/reduce/Rows.h"

#include "mlir/IR/Matchers.h"

namespace ds::ir {
namespace {

constexpr uint64_t cachedBytes = 256 << 10;
/// A line more than a tile's keeps a record's terms from falling in the same
/// set of the cache.
constexpr int64_t shareWords = abi::tileRecords + abi::lanes;

Value reinterpret(Emitter &emitter, Value value, Type type) {
  return emitter.convert<arith::BitcastOp>(value, type);
}

Value wordAt(Emitter &emitter, uint64_t array, Value index) {
  return emitter.advance(emitter.scratchAt(array), index, sizeof(Word));
}

/// Otherwise a term may not be written, so all weights are zero between tiles.
bool leavesEveryTerm(Emitter &emitter, ScatterOp op) {
  return op.getShares() == 1 && isa<RecordsOp>(op->getParentOp()) &&
         !emitter.isSifted();
}

/// Fills `places` and `listedKeys`, and returns how far.
Value listTerms(Emitter &emitter, ScatterOp op, const Terms &terms) {
  Value size = emitter.allocateWord();
  auto list = [&](Value place) {
    Value end = emitter.loadWord(size);
    Value counts =
        emitter.compare(arith::CmpIPredicate::ne,
                        emitter.loadWord(wordAt(emitter, terms.weights, place)),
                        emitter.integer(0));
    emitter.store(place, wordAt(emitter, terms.places, end));
    emitter.store(emitter.loadWord(wordAt(emitter, terms.keys, place)),
                  wordAt(emitter, terms.listedKeys, end));
    emitter.store(emitter.add(end, emitter.convert<arith::ExtUIOp>(
                                       counts, emitter.getI64Type())),
                  size);
  };
  Value end =
      emitter.multiply(emitter.loadWord(emitter.scratchAt(terms.sharesUsed)),
                       emitter.integer(shareWords));
  auto listRecords = [&](Value first, Value count) {
    emitter.repeat(first, emitter.add(first, count), 1, [&](Value record) {
      if (op.getShares() == 1)
        list(record);
      else
        emitter.repeat(record, end, shareWords, list);
    });
  };
  // The padding has no weight.
  if (emitter.isSifted())
    emitter.forEachGroup([&] {
      listRecords(emitter.tileOffset, emitter.integer(emitter.lanes));
    });
  else
    listRecords(emitter.integer(0), emitter.count());
  return emitter.loadWord(size);
}

void leavePending(Emitter &emitter, ScatterOp op, const Terms &terms) {
  auto leaveListed = [&] {
    emitter.store(listTerms(emitter, op, terms),
                  emitter.scratchAt(terms.pendingListed));
  };
  if (op.getShares() > 1)
    return leaveListed();
  emitter.when(
      emitter.compare(arith::CmpIPredicate::eq, emitter.loadWord(terms.counted),
                      emitter.count()),
      [&] { emitter.store(emitter.count(), emitter.scratchAt(terms.pending)); },
      leaveListed);
}

class TableUpdate {
public:
  TableUpdate(Emitter &emitter, ScatterOp op, const Terms &terms, bool clears)
      : emitter(emitter), op(op), terms(terms), clears(clears),
        word(emitter.getI64Type()), real(emitter.getF64Type()) {
    for (int8_t bits : op.getSums())
      layout.push_back({uint8_t(bits)});
  }

  void emit() {
    if (op.getShares() == 1)
      takePending(terms.pending, [&](Value count) {
        addAll(terms.keys, count, [](Value i) { return i; });
        if (clears)
          emitter.clear(emitter.scratchAt(terms.weights),
                        emitter.multiply(count, emitter.integer(sizeof(Word))));
      });
    takePending(terms.pendingListed, [&](Value count) {
      addAll(
          terms.listedKeys, count,
          [&](Value i) { return emitter.loadWord(wordAt(terms.places, i)); },
          clears);
    });
  }

private:
  void takePending(uint64_t pending, function_ref<void(Value)> add) {
    Value count = emitter.loadWord(emitter.scratchAt(pending));
    emitter.store(emitter.integer(0), emitter.scratchAt(pending));
    emitter.when(
        emitter.compare(arith::CmpIPredicate::sgt, count, emitter.integer(0)),
        [&] { add(count); });
  }

  void addAll(uint64_t keys, Value count, function_ref<Value(Value)> placeOf,
              bool clearsEach = false) {
    Value table =
        emitter.frameEntry(offsetof(abi::Frame, tables), op.getService());
    Value capacity = emitter.callImport(
        "locate", word, {table, emitter.scratchAt(keys), count});
    Value rows =
        emitter.load(emitter.pointerType,
                     emitter.advance(table, offsetof(abi::Table, rows)));
    uint64_t rowBytes = (1 + wordsOf(layout)) * sizeof(Word);
    auto rowAt = [&](Value i) { return emitter.loadWord(wordAt(keys, i)); };
    // A table that the nearest caches cannot hold is asked for in advance.
    emitter.when(
        emitter.compare(arith::CmpIPredicate::sgt, capacity,
                        emitter.integer(int64_t(cachedBytes / rowBytes))),
        [&] {
          emitter.repeat(emitter.integer(0), count, 1, [&](Value i) {
            emitter.prefetch(emitter.advance(rows, rowAt(i), rowBytes));
          });
        });
    emitter.repeat(emitter.integer(0), count, 1, [&](Value i) {
      Value place = placeOf(i);
      addToRow(
          emitter.advance(rows, emitter.confine(rowAt(i), capacity), rowBytes),
          place);
      if (clearsEach)
        emitter.store(emitter.integer(0), wordAt(terms.weights, place));
    });
  }

  Value wordAt(uint64_t array, Value index) {
    return ir::wordAt(emitter, array, index);
  }

  void addToRow(Value row, Value place) {
    Value weight =
        op.getShares() == 1 && matchPattern(op.getWeight(), m_OneFloat())
            ? emitter.real(1)
            : emitter.load(real, wordAt(terms.weights, place));
    add(row, weight);
    row = emitter.advance(row, sizeof(Word));
    for (auto [sums, values] : llvm::zip(layout, terms.values)) {
      addValue(row, sums, emitter.load(real, wordAt(values, place)), weight);
      row = emitter.advance(row, sums.words() * sizeof(Word));
    }
  }

  void add(Value to, Value term) {
    emitter.store(emitter.apply<arith::AddFOp>(emitter.load(real, to), term),
                  to);
  }

  /// As Sums::add. A missing value adds zeros.
  void addValue(Value first, Sums sums, Value value, Value weight) {
    Value counts =
        sums.has(Sums::TakesNan)
            ? emitter.integer(1, 1)
            : emitter.compare(arith::CmpFPredicate::ORD, value, value);
    if (!sums.has(Sums::Spread))
      return addValue(first, sums, value, weight, counts);
    // Nearly every value finds an origin that stays.
    Value before = emitter.load(real, first);
    Value mayMove =
        outgrows(emitter, before, emitter.apply<arith::AddFOp>(before, weight));
    Value isUnusual = emitter.apply<arith::OrIOp>(
        emitter.apply<arith::OrIOp>(mayMove, emitter.negate(counts)),
        emitter.compare(arith::CmpIPredicate::eq,
                        emitter.loadWord(emitter.advance(
                            first, sums.at(Sums::Spread) * sizeof(Word))),
                        emitter.integer(0)));
    emitter.rarely(
        isUnusual, [&] { addValue(first, sums, value, weight, counts); },
        [&] {
          addValue(first, sums, value, weight, emitter.integer(1, 1), true);
        });
  }

  void addValue(Value first, Sums sums, Value value, Value weight, Value counts,
                bool originStays = false) {
    auto at = [&](Sums::Bit bit, size_t offset = 0) {
      return emitter.advance(first, (sums.at(bit) + offset) * sizeof(Word));
    };
    auto addIfCounted = [&](Value to, Value term) {
      add(to, emitter.select(counts, term, emitter.real(0)));
    };
    auto ifCounted = [&](Value bits) {
      return emitter.select(counts, bits, emitter.integer(0));
    };
    auto complement = [&](Value bits) {
      return emitter.apply<arith::XOrIOp>(bits, emitter.integer(-1));
    };
    Value bits = reinterpret(emitter, value, word);
    if (sums.has(Sums::Spread) && !originStays)
      followMean(
          emitter,
          CentredSums{value, at(Sums::Spread), at(Sums::Spread, 1), true},
          at(Sums::Spread, 2), emitter.load(real, at(Sums::Weight)), weight,
          counts);
    if (sums.has(Sums::Weight))
      addIfCounted(at(Sums::Weight), weight);
    if (sums.has(Sums::Total))
      addIfCounted(at(Sums::Total),
                   emitter.apply<arith::MulFOp>(value, weight));
    if (sums.has(Sums::Spread)) {
      Value origin = emitter.loadWord(at(Sums::Spread));
      if (!originStays) {
        origin = emitter.select(emitter.compare(arith::CmpIPredicate::eq,
                                                origin, emitter.integer(0)),
                                ifCounted(complement(bits)), origin);
        emitter.store(origin, at(Sums::Spread));
      }
      Value deviation = emitter.apply<arith::SubFOp>(
          value, reinterpret(emitter, complement(origin), real));
      Value weighted = emitter.apply<arith::MulFOp>(deviation, weight);
      addIfCounted(at(Sums::Spread, 1), weighted);
      addIfCounted(at(Sums::Spread, 2),
                   emitter.apply<arith::MulFOp>(weighted, deviation));
    }
    Value rank = emitter.apply<arith::XOrIOp>(
        bits, emitter.apply<arith::OrIOp>(
                  emitter.apply<arith::ShRSIOp>(bits, emitter.integer(63)),
                  emitter.integer(INT64_MIN)));
    for (Sums::Bit bit : {Sums::Least, Sums::Most})
      if (sums.has(bit))
        emitter.store(
            emitter.apply<arith::MaxUIOp>(
                emitter.loadWord(at(bit)),
                ifCounted(bit == Sums::Least ? complement(rank) : rank)),
            at(bit));
  }

  Emitter &emitter;
  ScatterOp op;
  const Terms &terms;
  const bool clears;
  Type word, real;
  RowLayout layout;
};

const Terms &termsOf(Emitter &emitter, ScatterOp op) {
  auto [entry, isNew] = emitter.terms.try_emplace(op.getService());
  Terms &terms = entry->second;
  if (!isNew)
    return terms;
  uint64_t words = op.getShares() * shareWords;
  terms.values.resize(op.getValues().size());
  for (uint64_t *array : {&terms.keys, &terms.weights})
    *array = emitter.reserveScratch(words * sizeof(Word));
  for (uint64_t &array : terms.values)
    array = emitter.reserveScratch(words * sizeof(Word));
  for (uint64_t *array : {&terms.places, &terms.listedKeys})
    *array = emitter.reserveScratch(words * sizeof(Word));
  terms.sharesUsed = emitter.reserveScratch(3 * sizeof(Word));
  terms.pending = terms.sharesUsed + sizeof(Word);
  terms.pendingListed = terms.pending + sizeof(Word);
  terms.counted = emitter.allocateWord();
  emitter.afterLoop.emplace_back(
      [&emitter, op, terms] { leavePending(emitter, op, terms); });

  if (!emitter.adder)
    emitter.adder =
        std::make_unique<Emitter>(emitter.source, emitter.vectors, 1,
                                  emitter.resources, abi::adderSuffix);
  TableUpdate(*emitter.adder, op, terms, !leavesEveryTerm(emitter, op)).emit();
  return terms;
}

} // namespace

Value keyOf(Emitter &emitter, ScatterOp op) {
  // Beside this, a whole number is the low bits of the sum. AVX2 has no other
  // way to convert a vector.
  constexpr double shift = 0x1.8p52;
  Value shifted = emitter.apply<arith::AddFOp>(emitter.in(op.getSlot()),
                                               emitter.real(shift));
  return emitter.add(
      reinterpret(emitter, shifted, emitter.getI64Type()),
      emitter.subtract(emitter.in(op.getBase()),
                       emitter.integer(std::bit_cast<int64_t>(shift))));
}

Value addsTerm(Emitter &emitter, ScatterOp op) {
  return emitter.both(emitter.maskOf(op),
                      emitter.compare(arith::CmpFPredicate::ONE,
                                      emitter.in(op.getWeight()),
                                      emitter.real(0)));
}

void lowerOp(Emitter &emitter, ScatterOp op) {
  const Terms &terms = termsOf(emitter, op);
  Value share = emitter.confine(emitter.in(op.getShare()),
                                emitter.integer(int64_t(op.getShares())));
  if (Value used = emitter.scratchAt(terms.sharesUsed); op.getShares() > 1)
    emitter.store(
        emitter.apply<arith::MaxUIOp>(emitter.loadWord(used),
                                      emitter.add(share, emitter.integer(1))),
        used);
  Value place = emitter.add(
      emitter.multiply(share, emitter.integer(shareWords)), emitter.tileOffset);
  auto leave = [&](Value value, uint64_t array) {
    emitter.store(emitter.spread(value), wordAt(emitter, array, place));
  };
  leave(keyOf(emitter, op), terms.keys);
  Value counts = addsTerm(emitter, op);
  leave(emitter.select(counts, emitter.in(op.getWeight()), emitter.real(0)),
        terms.weights);
  if (op.getShares() == 1)
    emitter.store(emitter.add(emitter.loadWord(terms.counted),
                              emitter.countBits(emitter.wideBits(counts))),
                  terms.counted);
  for (auto [value, array] : llvm::zip(op.getValues(), terms.values))
    leave(emitter.in(value), array);
}

} // namespace ds::ir
