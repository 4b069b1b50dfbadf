#include "compiler/device/FieldAccess.h"

namespace ds::ir {

FieldAccess::FieldAccess(ThreadEmitter &emitter) : emitter(emitter) {
  emitter.source.walk([&](ReadOp read) { places[read.getField()]; });
  emitter.source.walk([&](AppendOp append) {
    for (Attribute source : append.getSources())
      if (auto name = dyn_cast<StringAttr>(source))
        places[*emitter.source.findField(name)];
  });
  for (auto &[field, place] : places)
    place = find(field);
}

FieldAccess::Place FieldAccess::find(uint64_t field) {
  using abi::device::Cells;
  Value cells = emitter.sweepElement(offsetof(abi::device::Sweep, fields),
                                     field, sizeof(Cells));
  Value record = emitter.tileOffset;
  if (emitter.image.services[emitter.sweep.sinks[0].service].projection.grid) {
    Value walk =
        emitter.callImport("findWalk", emitter.pointerType, {cells, record});
    if (emitter.sweep.sources[field].kind == Source::Kind::Coordinates)
      return {walk};
    return {walk,
            emitter.callImport("findCell", emitter.pointerType, {walk, record}),
            emitter.loadWord(emitter.advance(
                walk, offsetof(abi::device::Walk, componentBytes)))};
  }
  auto member = [&](Type type, size_t offset) {
    return emitter.atEntry(
        [&] { return emitter.load(type, emitter.advance(cells, offset)); });
  };
  Value stride = member(emitter.getI64Type(), offsetof(Cells, strideBytes));
  return {Value(),
          emitter.advance(member(emitter.pointerType, offsetof(Cells, first)),
                          emitter.multiply(record, stride)),
          emitter.integer(int64_t(
              bytesOf(emitter.source.getField(field).getElementType())))};
}

Value FieldAccess::read(uint64_t field, Value component, Type type) {
  const Place &place = places.at(field);
  if (!place.address) {
    Value wide =
        emitter.callImport("coordinate", emitter.getI64Type(),
                           {place.walk, emitter.tileOffset, component});
    return type.isInteger(64) ? wide
                              : emitter.make<arith::TruncIOp>(type, wide);
  }
  Value address = emitter.make<LLVM::AddrSpaceCastOp>(
      LLVM::LLVMPointerType::get(emitter.getContext(), globalSpace),
      emitter.advance(place.address,
                      emitter.multiply(component, place.componentBytes)));
  auto load = emitter.load(type, address).getDefiningOp<LLVM::LoadOp>();
  load.setInvariant(true);
  return load;
}

void FieldAccess::append(AppendOp op, Value place) {
  constexpr int64_t mostUnrolled = 8;
  ValueRange computed = op.getValues();
  for (auto [offset, source] : llvm::enumerate(op.getSources())) {
    Value column = emitter.columnAddress(op.getFirstColumn() + offset);
    auto write = [&](Value scalar, Value component, int64_t components) {
      Value index = emitter.add(
          emitter.multiply(place, emitter.integer(components)), component);
      emitter.store(scalar,
                    emitter.advance(column, index, bytesOf(scalar.getType())));
    };
    if (auto count = dyn_cast<IntegerAttr>(source)) {
      for (int64_t i = 0; i < count.getInt(); ++i)
        write(emitter.in(computed[i]), emitter.integer(i), count.getInt());
      computed = computed.drop_front(count.getInt());
      continue;
    }
    uint64_t index = *emitter.source.findField(cast<StringAttr>(source));
    FieldAttr field = emitter.source.getField(index);
    auto components = int64_t(field.getComponents());
    Type bits = emitter.getIntegerType(8 * bytesOf(field.getElementType()));
    auto copy = [&](Value i) { write(read(index, i, bits), i, components); };
    if (components > mostUnrolled)
      emitter.repeat(emitter.integer(0), emitter.integer(components), 1, copy);
    else
      for (int64_t i = 0; i < components; ++i)
        copy(emitter.integer(i));
  }
}

} // namespace ds::ir
