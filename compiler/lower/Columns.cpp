// Reading fields, and writing the records that are kept.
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
/// More would not find registers for their addresses.
constexpr size_t columnsPerLoop = 6;

/// One run of bytes that each record kept contributes to a column.
struct Piece {
  Value from;
  uint64_t fromStride;
  Value to;
  uint64_t toStride;
  uint64_t sizeBytes;

  bool isContiguous() const {
    return fromStride == sizeBytes && toStride == sizeBytes;
  }
};

Value keptAddress(Emitter &emitter, uint64_t service) {
  return emitter.serviceState(service, offsetof(abi::ServiceState, kept));
}

/// Lists the pieces of each column, at record `kept`. A computed component's
/// `from` is its operand, whose scalars have the types given.
SmallVector<Piece> listPieces(Emitter &emitter, ArrayAttr sources,
                              uint64_t column, Value kept, ValueRange computed,
                              TypeRange scalars) {
  SmallVector<Piece> pieces;
  size_t next = 0;
  for (Attribute source : sources) {
    Value to = emitter.columnAddress(column++);
    if (auto name = dyn_cast<StringAttr>(source)) {
      uint64_t index = *emitter.source.findField(name);
      FieldAttr field = emitter.source.getField(index);
      uint64_t size = field.getRecordBytes();
      pieces.push_back({emitter.fieldAddress(index), field.getStrideBytes(),
                        emitter.advance(to, kept, size), size, size});
      continue;
    }
    uint64_t components = cast<IntegerAttr>(source).getInt();
    uint64_t size = bytesOf(scalars[next]);
    to = emitter.advance(to, kept, components * size);
    for (uint64_t i = 0; i < components; ++i)
      pieces.push_back({computed[next++], size, emitter.advance(to, i * size),
                        components * size, size});
  }
  return pieces;
}

void copyRecords(Emitter &emitter, ArrayRef<Piece> pieces, Value count,
                 function_ref<Value(Value)> sourceOf) {
  size_t loops = llvm::divideCeil(pieces.size(), columnsPerLoop);
  for (; loops > 0; --loops) {
    ArrayRef<Piece> group =
        pieces.take_front(llvm::divideCeil(pieces.size(), loops));
    pieces = pieces.drop_front(group.size());
    emitter.repeat(count, 1, [&](Value target) {
      Value source = sourceOf(target);
      for (const Piece &piece : group)
        emitter.copy(emitter.advance(piece.to, target, piece.toStride),
                     emitter.advance(piece.from, source, piece.fromStride),
                     emitter.integer(int64_t(piece.sizeBytes)));
    });
  }
}

void copyTile(Emitter &emitter, ArrayRef<Piece> pieces) {
  SmallVector<Piece> scattered;
  for (const Piece &piece : pieces) {
    if (piece.isContiguous())
      emitter.copy(
          piece.to, piece.from,
          emitter.apply<arith::MulIOp>(
              emitter.count(), emitter.integer(int64_t(piece.sizeBytes))));
    else
      scattered.push_back(piece);
  }
  copyRecords(emitter, scattered, emitter.count(),
              [](Value same) { return same; });
}

/// A flat body's result may be as long as its field has scalars.
Value confineFlat(Emitter &emitter, Value index, Value &fits) {
  Value room = emitter.apply<arith::MulIOp>(
      emitter.count(),
      emitter.integer(int64_t(emitter.source.getField(0).getComponents())));
  fits = emitter.compare(Compare::ult, index, room);
  return emitter.confine(index, room);
}

} // namespace

Value lowerRead(Emitter &emitter, ReadOp op, Value component, Value record) {
  Type type = op.getType();
  uint64_t size = bytesOf(type), stride = op.getStrideBytes();
  uint64_t components = op.getComponents();
  component = emitter.confine(component, emitter.integer(int64_t(components)));
  Value first = emitter.advance(
      emitter.fieldAddress(op.getField()),
      record ? emitter.confine(record, emitter.count()) : emitter.tileOffset,
      stride);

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
      ahead = emitter.confine(ahead, emitter.count());
    return emitter.load(type,
                        emitter.advance(emitter.advance(first, ahead, stride),
                                        emitter.lane(component, lane), size));
  });
}

void lowerPrefetch(Emitter &emitter, PrefetchOp op) {
  uint64_t index = *emitter.source.findField(op.getField());
  uint64_t stride = emitter.source.getField(index).getStrideBytes();
  auto prefetch = [&] {
    Value first = emitter.advance(emitter.fieldAddress(index),
                                  emitter.tileOffset, stride);
    uint64_t ahead = std::max(abi::prefetchAheadBytes, 4 * abi::lanes * stride);
    for (uint64_t at = 0; at < emitter.lanes * stride;
         at += std::max(lineBytes, stride))
      emitter.make<LLVM::Prefetch>(emitter.advance(first, ahead + at), 0, 3, 1);
  };
  if (op.getServices().empty())
    return prefetch();
  Value isDense = emitter.atEntry([&] {
    Value kept = emitter.integer(0);
    for (int64_t service : op.getServices())
      kept = emitter.apply<arith::AddIOp>(
          kept,
          emitter.load(emitter.getI64Type(),
                       emitter.serviceState(
                           service, offsetof(abi::ServiceState, lastKept))));
    return emitter.compare(
        Compare::sge,
        emitter.apply<arith::MulIOp>(kept, emitter.integer(sparseRatio)),
        emitter.count());
  });
  emitter.when(isDense, prefetch);
}

Selection lowerSelection(Emitter &emitter) {
  Value size = emitter.atEntry([&] {
    return emitter.make<LLVM::AllocaOp>(
        emitter.pointerType, emitter.getI64Type(), emitter.integer(1));
  });
  emitter.store(emitter.integer(0), size);
  return {emitter.allocateScratch((abi::tileRecords + abi::lanes) *
                                  sizeof(int16_t)),
          size};
}

// Always writes a whole group, and then advances by as many as were kept. A
// table, indexed by the mask, lists those lanes first.
void lowerSelect(Emitter &emitter, const Selection &selection, Value kept) {
  Type narrow = emitter.getI16Type(), wide = emitter.getI64Type();
  Value bits = emitter.make<arith::ExtUIOp>(wide, emitter.maskBits(kept));
  Value positions = emitter.make<arith::TruncIOp>(narrow, emitter.tileOffset);
  if (emitter.lanes > 1) {
    SmallVector<int8_t> orders(emitter.lanes << emitter.lanes);
    for (unsigned mask = 0; mask < 1U << emitter.lanes; ++mask)
      for (unsigned lane = 0, place = 0; lane < emitter.lanes; ++lane)
        if (mask >> lane & 1)
          orders[mask * emitter.lanes + place++] = int8_t(lane);
    Value table = emitter.constantTable(DenseElementsAttr::get(
        RankedTensorType::get(int64_t(orders.size()), emitter.getI8Type()),
        ArrayRef(orders)));
    Value order = emitter.load(emitter.widen(emitter.getI8Type()),
                               emitter.advance(table, bits, emitter.lanes));
    positions = emitter.apply<arith::AddIOp>(
        emitter.convert<arith::ExtUIOp>(order, narrow), positions);
    bits = emitter.intrinsic("llvm.ctpop", wide, bits);
  }
  Value size = emitter.load(wide, selection.size);
  emitter.store(positions,
                emitter.advance(selection.positions, size, sizeof(int16_t)));
  emitter.store(emitter.apply<arith::AddIOp>(size, bits), selection.size);
}

void lowerGather(Emitter &emitter, GatherOp op, const Selection *selection,
                 ValueRange buffers) {
  Type wide = emitter.getI64Type();
  Value kept = emitter.load(wide, keptAddress(emitter, op.getService()));
  SmallVector<Type> scalars;
  for (Type type : op.getBuffers().getTypes())
    scalars.push_back(cast<BufferType>(type).getElementType());
  SmallVector<Piece> pieces = listPieces(
      emitter, op.getSources(), op.getFirstColumn(), kept, buffers, scalars);

  Value added =
      selection ? emitter.load(wide, selection->size) : emitter.count();
  auto selected = [&](Value target) -> Value {
    return emitter.make<arith::ExtUIOp>(
        wide, emitter.load(emitter.getI16Type(),
                           emitter.advance(selection->positions, target,
                                           sizeof(int16_t))));
  };
  if (!selection)
    copyTile(emitter, pieces);
  else
    emitter.when(
        emitter.compare(Compare::eq, added, emitter.count()),
        [&] { copyTile(emitter, pieces); },
        [&] { copyRecords(emitter, pieces, added, selected); });
  emitter.store(emitter.apply<arith::AddIOp>(kept, added),
                keptAddress(emitter, op.getService()));
  emitter.store(added,
                emitter.serviceState(op.getService(),
                                     offsetof(abi::ServiceState, lastKept)));
}

void lowerAppend(Emitter &emitter, AppendOp op, Value isKept, Value record,
                 ValueRange values) {
  Value cursor = keptAddress(emitter, op.getService());
  Value kept = emitter.load(emitter.getI64Type(), cursor);
  Value fits = emitter.compare(Compare::slt, kept, emitter.count());
  emitter.when(emitter.apply<arith::AndIOp>(isKept, fits), [&] {
    record = emitter.confine(record, emitter.count());
    for (const Piece &piece :
         listPieces(emitter, op.getSources(), op.getFirstColumn(), kept, values,
                    values.getTypes())) {
      if (piece.from.getType() == emitter.pointerType)
        emitter.copy(piece.to,
                     emitter.advance(piece.from, record, piece.fromStride),
                     emitter.integer(int64_t(piece.sizeBytes)));
      else
        emitter.store(piece.from, piece.to);
    }
    emitter.store(emitter.apply<arith::AddIOp>(kept, emitter.integer(1)),
                  cursor);
  });
}

void lowerPut(Emitter &emitter, PutOp op, Value value, Value index) {
  uint64_t size = bytesOf(value.getType());
  Value fits;
  index = confineFlat(emitter, index, fits);
  emitter.when(fits, [&] {
    Value column = emitter.columnAddress(0);
    Value cursor = keptAddress(emitter, op.getService());
    Value length = emitter.load(emitter.getI64Type(), cursor);
    emitter.when(emitter.compare(Compare::sgt, index, length), [&] {
      emitter.clear(emitter.advance(column, length, size),
                    emitter.apply<arith::MulIOp>(
                        emitter.apply<arith::SubIOp>(index, length),
                        emitter.integer(int64_t(size))));
    });
    emitter.store(value, emitter.advance(column, index, size));
    emitter.store(
        emitter.apply<arith::MaxSIOp>(
            length, emitter.apply<arith::AddIOp>(index, emitter.integer(1))),
        cursor);
  });
}

Value lowerGet(Emitter &emitter, GetOp op, Value index) {
  Value length =
      emitter.load(emitter.getI64Type(), keptAddress(emitter, op.getService()));
  Value stored =
      emitter.load(op.getType(), emitter.advance(emitter.columnAddress(0),
                                                 emitter.confine(index, length),
                                                 bytesOf(op.getType())));
  return emitter.select(emitter.compare(Compare::ult, index, length), stored,
                        makeConstant(emitter, op.getLoc(), op.getType(), 0));
}

} // namespace ds::ir
