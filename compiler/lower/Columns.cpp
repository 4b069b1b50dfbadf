// Writing the records that are kept.
#include "compiler/lower/Lowerings.h"
#include "dialect/Passes.h"

#include <bit>

namespace ds::ir {
namespace {

using Compare = arith::CmpIPredicate;

/// More would not find registers for their addresses.
constexpr size_t columnsPerLoop = 7;
constexpr int64_t unrolledRecords = 4;

/// One run of bytes that each record kept contributes to a column.
struct Piece {
  Value from;
  uint64_t fromStride;
  Value to;
  uint64_t toStride;
  uint64_t sizeBytes;
  Value column;

  bool isContiguous() const {
    return fromStride == sizeBytes && toStride == sizeBytes;
  }
};

/// Lists the pieces of each column, at record `kept`. A computed component's
/// `from` is its operand, whose scalars have the types given.
SmallVector<Piece> listPieces(Emitter &emitter, ArrayAttr sources,
                              uint64_t firstColumn, Value kept,
                              ValueRange computed, TypeRange scalars,
                              bool withCopies = true) {
  SmallVector<Piece> pieces;
  size_t next = 0;
  for (auto [offset, source] : llvm::enumerate(sources)) {
    if (!withCopies && isa<StringAttr>(source))
      continue;
    Value column = emitter.integer(int64_t(firstColumn + offset));
    Value to = emitter.columnAddress(firstColumn + offset);
    if (auto name = dyn_cast<StringAttr>(source)) {
      uint64_t index = *emitter.source.findField(name);
      FieldAttr field = emitter.source.getField(index);
      uint64_t size = field.getRecordBytes();
      pieces.push_back({emitter.fieldAddress(index), field.getStrideBytes(),
                        emitter.advance(to, kept, size), size, size, column});
      continue;
    }
    uint64_t components = cast<IntegerAttr>(source).getInt();
    if (components == 0)
      continue;
    uint64_t size = bytesOf(scalars[next]);
    to = emitter.advance(to, kept, components * size);
    for (uint64_t i = 0; i < components; ++i)
      pieces.push_back({computed[next++], size, emitter.advance(to, i * size),
                        components * size, size, column});
  }
  return pieces;
}

using PositionOf = function_ref<Value(Value)>;

void copyRecord(Emitter &emitter, const Piece &piece, Value source,
                Value target, uint64_t sizeBytes) {
  emitter.copy(emitter.advance(piece.to, target, piece.toStride),
               emitter.advance(piece.from, source, piece.fromStride),
               sizeBytes);
}

/// Copies all but the last few records, and returns how many. They go several
/// at a time, and each as one load and one store: what those take beyond the
/// record belongs to a later one, on either side.
Value copyMost(Emitter &emitter, ArrayRef<Piece> pieces, Value count,
               PositionOf sourceOf) {
  Value most = emitter.both(emitter.subtract(count, emitter.integer(1)),
                            emitter.integer(-unrolledRecords));
  emitter.repeat(emitter.integer(0), most, unrolledRecords, [&](Value first) {
    for (int64_t i = 0; i < unrolledRecords; ++i) {
      Value target = emitter.add(first, emitter.integer(i));
      Value source = sourceOf(target);
      for (const Piece &piece : pieces)
        copyRecord(emitter, piece, source, target,
                   piece.isContiguous() &&
                           piece.sizeBytes <= registerBytes(emitter.vectors)
                       ? std::bit_ceil(piece.sizeBytes)
                       : piece.sizeBytes);
    }
  });
  return most;
}

/// `count` is at least 1.
void copyRecords(Emitter &emitter, ArrayRef<Piece> pieces, Value count,
                 PositionOf sourceOf, bool isDense = false) {
  size_t loops = llvm::divideCeil(pieces.size(), columnsPerLoop);
  bool unrolls = isDense && loops == 1;
  for (; loops > 0; --loops) {
    ArrayRef<Piece> group =
        pieces.take_front(llvm::divideCeil(pieces.size(), loops));
    pieces = pieces.drop_front(group.size());
    Value first = unrolls ? copyMost(emitter, group, count, sourceOf)
                          : emitter.integer(0);
    emitter.repeat(first, count, 1, [&](Value target) {
      Value source = sourceOf(target);
      for (const Piece &piece : group)
        copyRecord(emitter, piece, source, target, piece.sizeBytes);
    });
  }
}

using Copier = function_ref<void(ArrayRef<Piece>)>;

/// Loops over a table of the fields that are copied, so that the code does not
/// grow with their number. Those of one shape share a loop.
void copyByTable(Emitter &emitter, GatherOp op, Value kept, Copier copy) {
  llvm::StringMap<int32_t> fieldNumbers;
  for (auto [index, field] : llvm::enumerate(emitter.source.getLayout()))
    fieldNumbers[cast<FieldAttr>(field).getName()] = int32_t(index);
  std::map<std::pair<uint64_t, uint64_t>, SmallVector<int32_t>> byShape;
  for (auto [offset, source] : llvm::enumerate(op.getSources()))
    if (auto name = dyn_cast<StringAttr>(source)) {
      int32_t index = fieldNumbers.at(name);
      FieldAttr field = emitter.source.getField(index);
      byShape[{field.getRecordBytes(), field.getStrideBytes()}].append(
          {index, int32_t(op.getFirstColumn() + offset)});
    }
  Type narrow = emitter.getI32Type();
  for (const auto &[shape, pairs] : byShape) {
    auto [size, stride] = shape;
    auto length = int64_t(pairs.size());
    Value table = emitter.constantTable(DenseElementsAttr::get(
        RankedTensorType::get(length, narrow), ArrayRef(pairs)));
    auto number = [&](Value i) -> Value {
      return emitter.make<arith::ExtUIOp>(
          emitter.getI64Type(),
          emitter.load(narrow, emitter.advance(table, i, sizeof(int32_t))));
    };
    auto address = [&](size_t member, Value index) {
      return emitter.load(
          emitter.pointerType,
          emitter.advance(emitter.framePointer(member), index, sizeof(void *)));
    };
    emitter.repeat(
        emitter.integer(0), emitter.integer(length), 2, [&](Value i) {
          Value column = number(emitter.add(i, emitter.integer(1)));
          Value from = address(offsetof(abi::Frame, fields), number(i));
          // The same field's next tile.
          Value tileBytes = emitter.multiply(emitter.count(),
                                             emitter.integer(int64_t(stride)));
          emitter.repeat(tileBytes, emitter.add(tileBytes, tileBytes),
                         columnAlignment, [&](Value at) {
                           emitter.prefetch(emitter.advance(from, at),
                                            /*locality=*/2);
                         });
          Value to = address(offsetof(abi::Frame, columns), column);
          copy(Piece{from, stride, emitter.advance(to, kept, size), size, size,
                     column});
        });
  }
}

void copySelected(Emitter &emitter, function_ref<void(Copier)> forEachBatch,
                  const Selection &selection, Value count, bool isDense) {
  emitter.when(emitter.compare(Compare::sgt, count, emitter.integer(0)), [&] {
    Value positions = listPositions(emitter, selection);
    auto selected = [&](Value target) -> Value {
      return emitter.make<arith::ExtUIOp>(
          emitter.getI64Type(),
          emitter.load(emitter.getI16Type(),
                       emitter.advance(positions, target, sizeof(int16_t))));
    };
    forEachBatch([&](ArrayRef<Piece> pieces) {
      copyRecords(emitter, pieces, count, selected, isDense);
    });
  });
}

/// A piece that already lies as its column will is left for the driver to take.
void copyTile(Emitter &emitter, ArrayRef<Piece> pieces) {
  Value unstaged = emitter.framePointer(offsetof(abi::Frame, unstaged));
  SmallVector<Piece> scattered;
  for (const Piece &piece : pieces) {
    if (piece.isContiguous())
      emitter.store(piece.from,
                    emitter.advance(unstaged, piece.column, sizeof(void *)));
    else
      scattered.push_back(piece);
  }
  copyRecords(emitter, scattered, emitter.count(),
              [](Value same) { return same; });
}

} // namespace

void lowerOp(Emitter &emitter, GatherOp op) {
  Value cursor = emitter.keptAddress(op.getService());
  Value kept = emitter.loadWord(cursor);
  SmallVector<Type> scalars;
  for (Type type : op.getBuffers().getTypes())
    scalars.push_back(cast<BufferType>(type).getElementType());
  bool hasTable = copiesByTable(op.getSources());
  SmallVector<Piece> pieces =
      listPieces(emitter, op.getSources(), op.getFirstColumn(), kept,
                 emitter.in(op.getBuffers()), scalars, !hasTable);
  auto forEachBatch = [&](Copier copy) {
    copy(pieces);
    if (hasTable)
      copyByTable(emitter, op, kept, copy);
  };
  auto copyAll = [&] {
    forEachBatch([&](ArrayRef<Piece> some) { copyTile(emitter, some); });
  };

  Selection selection = emitter.selections.lookup(op.getSelection());
  Value added =
      op.getSelection() ? emitter.loadWord(selection.size) : emitter.count();
  if (!op.getSelection())
    copyAll();
  else if (hasTable || !pieces.empty())
    emitter.when(emitter.compare(Compare::eq, added, emitter.count()), copyAll,
                 [&] {
                   copySelected(emitter, forEachBatch, selection, added,
                                op.getIsDense());
                 });
  emitter.store(emitter.add(kept, added), cursor);
}

void lowerOp(Emitter &emitter, AppendOp op) {
  Value cursor = emitter.keptAddress(op.getService());
  Value kept = emitter.loadWord(cursor);
  Value fits = emitter.compare(Compare::slt, kept, emitter.count());
  emitter.when(emitter.both(emitter.in(op.getKept()), fits), [&] {
    Value record = emitter.confine(emitter.in(op.getRecord()), emitter.count());
    for (const Piece &piece :
         listPieces(emitter, op.getSources(), op.getFirstColumn(), kept,
                    emitter.in(op.getValues()), op.getValues().getTypes())) {
      if (piece.from.getType() == emitter.pointerType)
        emitter.copy(piece.to,
                     emitter.advance(piece.from, record, piece.fromStride),
                     piece.sizeBytes);
      else
        emitter.store(piece.from, piece.to);
    }
    emitter.store(emitter.add(kept, emitter.integer(1)), cursor);
  });
}

void lowerOp(Emitter &emitter, PutOp op) {
  Value value = emitter.in(op.getValue()), index = emitter.in(op.getIndex());
  uint64_t size = bytesOf(value.getType());
  emitter.when(emitter.compare(Compare::ult, index, emitter.count()), [&] {
    Value column = emitter.columnAddress(0);
    Value cursor = emitter.keptAddress(op.getService());
    Value length = emitter.loadWord(cursor);
    emitter.when(emitter.compare(Compare::sgt, index, length), [&] {
      emitter.clear(emitter.advance(column, length, size),
                    emitter.multiply(emitter.subtract(index, length),
                                     emitter.integer(int64_t(size))));
    });
    emitter.store(value, emitter.advance(column, index, size));
    emitter.store(emitter.apply<arith::MaxSIOp>(
                      length, emitter.add(index, emitter.integer(1))),
                  cursor);
  });
}

Value lowerOp(Emitter &emitter, GetOp op) {
  Value index = emitter.in(op.getIndex());
  Value length = emitter.loadWord(emitter.keptAddress(op.getService()));
  Value stored =
      emitter.load(op.getType(), emitter.advance(emitter.columnAddress(0),
                                                 emitter.confine(index, length),
                                                 bytesOf(op.getType())));
  return emitter.select(emitter.compare(Compare::ult, index, length), stored,
                        makeConstant(emitter, op.getLoc(), op.getType(), 0));
}

} // namespace ds::ir
