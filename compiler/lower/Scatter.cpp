// The record loop only leaves each record's key, weight and values in the
// scratch area, a vector at a time. After it, one loop lists those that have a
// weight, the driver finds their rows, and another loop adds to those. So no
// branch depends on a record, and no store waits for a long computation of its
// address. If all have a weight, they need no list. Between tiles, all the
// weights are zero.
#include "compiler/lower/Lowerings.h"
#include "runtime/reduce/Rows.h"

namespace ds::ir {
namespace {

constexpr uint64_t cachedBytes = 256 << 10;

Value reinterpret(Emitter &emitter, Value value, Type type) {
  return emitter.convert<arith::BitcastOp>(value, type);
}

class TableUpdate {
public:
  TableUpdate(Emitter &emitter, ScatterOp op, Terms terms)
      : emitter(emitter), op(op), terms(std::move(terms)),
        word(emitter.getI64Type()), real(emitter.getF64Type()) {
    for (int8_t bits : op.getSums())
      layout.push_back({uint8_t(bits)});
  }

  void emit() {
    if (op.getShares() > 1)
      return addListed();
    emitter.when(
        emitter.compare(arith::CmpIPredicate::eq,
                        emitter.loadWord(terms.counted), emitter.count()),
        [&] {
          addAll(terms.keys, emitter.count(), [](Value i) { return i; });
          emitter.clear(
              terms.weights,
              emitter.multiply(emitter.count(), emitter.integer(sizeof(Word))));
        },
        [&] { addListed(); });
  }

private:
  void addListed() {
    uint64_t listBytes = (op.getShares() * abi::tileRecords + 1) * sizeof(Word);
    places = emitter.allocateScratch(listBytes);
    rowNumbers = emitter.allocateScratch(listBytes);
    addAll(
        rowNumbers, listTerms(),
        [&](Value i) { return emitter.loadWord(wordAt(places, i)); },
        /*clears=*/true);
  }

  void addAll(Value keys, Value count, function_ref<Value(Value)> placeOf,
              bool clears = false) {
    Value table =
        emitter.frameEntry(offsetof(abi::Frame, tables), op.getService());
    Value capacity = emitter.callImport("locate", word, {table, keys, count});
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
            emitter.make<LLVM::Prefetch>(
                emitter.advance(rows, rowAt(i), rowBytes), /*rw=*/0,
                /*hint=*/3, /*cache=*/1);
          });
        });
    emitter.repeat(emitter.integer(0), count, 1, [&](Value i) {
      Value place = placeOf(i);
      addToRow(
          emitter.advance(rows, emitter.confine(rowAt(i), capacity), rowBytes),
          place);
      if (clears)
        emitter.store(emitter.integer(0), wordAt(terms.weights, place));
    });
  }

  Value wordAt(Value array, Value index) {
    return emitter.advance(array, index, sizeof(Word));
  }

  /// Fills `places` and `rowNumbers`, and returns how far.
  Value listTerms() {
    Value size = emitter.allocateWord();
    auto list = [&](Value place) {
      Value end = emitter.loadWord(size);
      emitter.store(place, wordAt(places, end));
      emitter.store(emitter.loadWord(wordAt(terms.keys, place)),
                    wordAt(rowNumbers, end));
      Value counts = emitter.compare(
          arith::CmpIPredicate::ne,
          emitter.loadWord(wordAt(terms.weights, place)), emitter.integer(0));
      emitter.store(
          emitter.add(end, emitter.convert<arith::ExtUIOp>(counts, word)),
          size);
    };
    if (op.getShares() == 1) {
      emitter.repeat(emitter.integer(0), emitter.count(), 1, list);
      return emitter.loadWord(size);
    }
    Value end = emitter.multiply(emitter.loadWord(terms.sharesUsed),
                                 emitter.integer(abi::tileRecords));
    emitter.repeat(emitter.integer(0), emitter.count(), 1, [&](Value record) {
      emitter.repeat(record, end, abi::tileRecords, list);
    });
    return emitter.loadWord(size);
  }

  void addToRow(Value row, Value place) {
    Value weight = emitter.load(real, wordAt(terms.weights, place));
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
  const Terms terms;
  Type word, real;
  RowLayout layout;
  Value places, rowNumbers;
};

const Terms &termsOf(Emitter &emitter, ScatterOp op) {
  auto [entry, isNew] = emitter.terms.try_emplace(op.getService());
  Terms &terms = entry->second;
  if (!isNew)
    return terms;
  auto allocate = [&](uint64_t words) {
    return emitter.atEntry(
        [&] { return emitter.allocateScratch(words * sizeof(Word)); });
  };
  // A line more keeps the arrays from falling in the same sets of the cache.
  uint64_t words = op.getShares() * abi::tileRecords + abi::lanes;
  terms = {allocate(words),
           allocate(words),
           {},
           allocate(1),
           emitter.allocateWord()};
  while (terms.values.size() < op.getValues().size())
    terms.values.push_back(allocate(words));
  emitter.afterLoop.emplace_back(
      [&emitter, op, terms] { TableUpdate(emitter, op, terms).emit(); });
  return terms;
}

} // namespace

void lowerOp(Emitter &emitter, ScatterOp op) {
  const Terms &terms = termsOf(emitter, op);
  Value share = emitter.confine(emitter.in(op.getShare()),
                                emitter.integer(int64_t(op.getShares())));
  if (op.getShares() > 1)
    emitter.store(
        emitter.apply<arith::MaxUIOp>(emitter.loadWord(terms.sharesUsed),
                                      emitter.add(share, emitter.integer(1))),
        terms.sharesUsed);
  Value place =
      emitter.add(emitter.multiply(share, emitter.integer(abi::tileRecords)),
                  emitter.tileOffset);
  auto leave = [&](Value value, Value array) {
    emitter.store(emitter.spread(value),
                  emitter.advance(array, place, sizeof(Word)));
  };
  // Beside 2^52, a whole number is the low bits of the sum. AVX2 has no other
  // way to convert a vector.
  Value shifted = emitter.apply<arith::AddFOp>(emitter.in(op.getSlot()),
                                               emitter.real(0x1p52));
  leave(emitter.add(
            emitter.in(op.getBase()),
            emitter.both(reinterpret(emitter, shifted, emitter.getI64Type()),
                         emitter.integer((int64_t{1} << 52) - 1))),
        terms.keys);
  Value weight = emitter.in(op.getWeight()), zero = emitter.real(0);
  Value counts =
      emitter.both(emitter.maskOf(op),
                   emitter.compare(arith::CmpFPredicate::ONE, weight, zero));
  leave(emitter.select(counts, weight, zero), terms.weights);
  if (op.getShares() == 1)
    emitter.store(emitter.add(emitter.loadWord(terms.counted),
                              emitter.countBits(emitter.wideBits(counts))),
                  terms.counted);
  for (auto [value, array] : llvm::zip(op.getValues(), terms.values))
    leave(emitter.in(value), array);
}

} // namespace ds::ir
