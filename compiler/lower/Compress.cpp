// Stores the lanes that are kept, with no branch: the whole vector is written,
// with those lanes first, and the next store overwrites the rest.
//
// Only AVX-512 has an instruction for that order. Elsewhere LLVM's own
// `vector.compress` goes through the stack, so a table of shuffles is used,
// indexed by the mask.
#include "compiler/lower/Lowerings.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

#include <numeric>

namespace ds::ir {
namespace {

/// What a byte shuffle can reach, on any processor.
constexpr int64_t shuffledBytes = 16;

/// For a mask of `lanes` bits, the numbers of the kept lanes' parts.
Value loadOrder(Emitter &emitter, Value bits, int64_t lanes,
                int64_t partsPerLane, int64_t length) {
  SmallVector<int8_t> orders(length << lanes);
  for (int64_t mask = 0; mask < 1 << lanes; ++mask)
    for (int64_t part = 0, place = 0; part < lanes * partsPerLane; ++part)
      if (mask >> part / partsPerLane & 1)
        orders[mask * length + place++] = int8_t(part);
  Value table = emitter.constantTable(DenseElementsAttr::get(
      RankedTensorType::get(int64_t(orders.size()), emitter.getI8Type()),
      ArrayRef(orders)));
  return emitter.load(VectorType::get(length, emitter.getI8Type()),
                      emitter.advance(table, bits, length));
}

Value shuffleBytes(Emitter &emitter, Value values, Value bits, int64_t lanes,
                   int64_t laneBytes) {
  int64_t sizeBytes = lanes * laneBytes;
  auto full = VectorType::get(shuffledBytes, emitter.getI8Type());
  Value bytes = emitter.make<LLVM::BitcastOp>(
      VectorType::get(sizeBytes, emitter.getI8Type()), values);
  SmallVector<int64_t> padded(shuffledBytes, vector::ShuffleOp::kPoisonIndex);
  std::iota(padded.begin(), padded.begin() + sizeBytes, 0);
  Value shuffled = emitter.intrinsic(
      emitter.vectors == Isa::Neon ? "llvm.aarch64.neon.tbl1"
                                   : "llvm.x86.ssse3.pshuf.b.128",
      full,
      {emitter.make<vector::ShuffleOp>(bytes, bytes, padded),
       loadOrder(emitter, bits, lanes, laneBytes, shuffledBytes)});
  return emitter.slice(shuffled, shuffled, 0, sizeBytes);
}

Value shuffleWords(Emitter &emitter, Value values, Value bits, int64_t lanes) {
  constexpr int64_t words = 8;
  auto full = VectorType::get(words, emitter.getI32Type());
  Value order = loadOrder(emitter, bits, lanes, words / lanes, words);
  return emitter.intrinsic("llvm.x86.avx2.permd", full,
                           {emitter.make<LLVM::BitcastOp>(full, values),
                            emitter.make<arith::ExtUIOp>(full, order)});
}

void storeByTable(Emitter &emitter, Value values, Value bits, Value to) {
  auto type = cast<VectorType>(values.getType());
  int64_t lanes = type.getNumElements();
  auto laneBytes = int64_t(bytesOf(type.getElementType()));
  bool hasTable = lanes <= abi::lanes;
  if (hasTable && lanes * laneBytes <= shuffledBytes)
    return emitter.store(shuffleBytes(emitter, values, bits, lanes, laneBytes),
                         to);
  if (hasTable && lanes * laneBytes <= registerBytes(emitter.vectors))
    return emitter.store(shuffleWords(emitter, values, bits, lanes), to);
  int64_t half = lanes / 2;
  Value low = emitter.both(bits, emitter.integer((1 << half) - 1));
  storeByTable(emitter, emitter.slice(values, values, 0, half), low, to);
  storeByTable(emitter, emitter.slice(values, values, half, half),
               emitter.apply<arith::ShRUIOp>(bits, emitter.integer(half)),
               emitter.advance(to, emitter.countBits(low), laneBytes));
}

/// Each byte of the masks is for so many records.
int64_t lanesInByte(const Emitter &emitter) {
  return std::min<int64_t>(emitter.lanes, abi::lanes);
}

bool needsPositions(Operation *user) {
  auto gather = dyn_cast<GatherOp>(user);
  return gather && llvm::any_of(gather.getSources(), [](Attribute source) {
           auto count = dyn_cast<IntegerAttr>(source);
           return !count || count.getInt() > 0;
         });
}

} // namespace

void lowerOp(Emitter &emitter, SelectionOp op) {
  Selection &selection = emitter.selections[op];
  selection.size = emitter.allocateWord();
  if (llvm::any_of(op->getUsers(), needsPositions))
    selection.masks = emitter.allocateScratch(abi::tileRecords);
}

// The positions are left until the loop has ended. Their addresses would depend
// on the records, and where a processor may not let loads pass such a store, as
// in many virtual machines, one group could not overlap the next.
void lowerOp(Emitter &emitter, SelectOp op) {
  Selection selection = emitter.selections[op.getSelection()];
  Value kept = emitter.in(op.getKept());
  if (selection.masks)
    emitter.store(emitter.maskBits(kept),
                  emitter.advance(selection.masks,
                                  emitter.apply<arith::DivUIOp>(
                                      emitter.tileOffset,
                                      emitter.integer(lanesInByte(emitter)))));
  Value bits = emitter.wideBits(kept);
  Value size = emitter.loadWord(selection.size);
  emitter.store(emitter.add(size, emitter.countBits(bits)), selection.size);
  if (emitter.lanes == 1)
    return;

  // The padding comes last, so it is enough to take it off the size.
  Value lastBits = emitter.allocateWord();
  emitter.store(bits, lastBits);
  emitter.afterLoop.emplace_back([&emitter, selection, lastBits] {
    Value lastLane =
        emitter.both(emitter.subtract(emitter.count(), emitter.integer(1)),
                     emitter.integer(emitter.lanes - 1));
    Value padding = emitter.apply<arith::ShRUIOp>(
        emitter.loadWord(lastBits), emitter.add(lastLane, emitter.integer(1)));
    Value padded = emitter.loadWord(selection.size);
    emitter.store(emitter.subtract(padded, emitter.countBits(padding)),
                  selection.size);
  });
}

Value listPositions(Emitter &emitter, const Selection &selection) {
  Type wide = emitter.getI64Type(), narrow = emitter.getI16Type();
  int64_t inByte = lanesInByte(emitter);
  int64_t step = inByte == 1 || emitter.isSifted() ? inByte : abi::lanes;
  Value positions =
      emitter.allocateScratch((abi::tileRecords + step) * sizeof(int16_t));
  // The size is counted again. What a stale mask lists comes last, and is
  // unread.
  emitter.store(emitter.integer(0), selection.size);
  auto list = [&](Value first) {
    Value masks = emitter.advance(
        selection.masks,
        emitter.apply<arith::DivUIOp>(first, emitter.integer(inByte)));
    Value bits = emitter.integer(0);
    for (int64_t lane = 0; lane < step; lane += inByte) {
      Value mask = emitter.make<arith::ExtUIOp>(
          wide, emitter.load(emitter.getI8Type(),
                             emitter.advance(masks, lane / inByte)));
      bits = emitter.apply<arith::OrIOp>(
          bits, emitter.apply<arith::ShLIOp>(mask, emitter.integer(lane)));
    }
    Value listed = emitter.make<arith::TruncIOp>(narrow, first);
    if (step > 1) {
      auto all = VectorType::get(step, narrow);
      Value order = emitter.make<arith::ExtUIOp>(
          all, loadOrder(emitter, bits, step, 1, step));
      listed = emitter.make<arith::AddIOp>(
          order, emitter.make<vector::BroadcastOp>(all, listed));
    }
    Value size = emitter.loadWord(selection.size);
    emitter.store(listed, emitter.advance(positions, size, sizeof(int16_t)));
    emitter.store(emitter.add(size, emitter.countBits(bits)), selection.size);
  };
  if (emitter.isSifted())
    emitter.forEachGroup([&] {
      list(emitter.tileOffset);
      if (emitter.lanes > step)
        list(emitter.add(emitter.tileOffset, emitter.integer(step)));
    });
  else
    emitter.repeat(emitter.integer(0), emitter.count(), step, list);
  return positions;
}

void lowerOp(Emitter &emitter, PackOp op) {
  Selection selection = emitter.selections[op.getSelection()];
  uint64_t laneBytes = bytesOf(op.getValue().getType());
  Value first = emitter.atEntry([&] {
    Value before = emitter.loadWord(emitter.keptAddress(op.getService()));
    return emitter.advance(emitter.columnAddress(op.getColumn()), before,
                           laneBytes);
  });
  Value to =
      emitter.advance(first, emitter.loadWord(selection.size), laneBytes);
  Value value = emitter.spread(emitter.in(op.getValue()));
  Value kept = emitter.in(op.getKept());
  if (emitter.lanes == 1)
    emitter.store(value, to);
  else if (emitter.vectors == Isa::Avx512 && laneBytes >= 4)
    // To zero the other lanes would make Zen 4 and 5 wait for the register.
    emitter.store(emitter.intrinsic("llvm.experimental.vector.compress",
                                    value.getType(),
                                    {value, emitter.spread(kept), value}),
                  to);
  else
    storeByTable(emitter, value, emitter.wideBits(kept), to);
}

} // namespace ds::ir
