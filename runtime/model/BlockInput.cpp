#include "runtime/model/BlockInput.h"

#include "runtime/model/Marshal.h"

#include <algorithm>

namespace ds {

BlockInput::BlockInput(const Part &part) : StepSchema(part) {
  for (size_t i = 0; i < fields.size(); ++i)
    inputs.push_back(FieldInput::packed(part.columns[i], fields[i], setOf(i)));
}

/// Grids that line up share a space, whatever their ghosts. Arrays never do,
/// since their lengths may be equal in one step and not in the next.
Layout BlockInput::layout() const {
  Layout layout;
  layout.reserve(fields.size());
  std::vector<const Domain *> spaces = {&ungrouped};
  for (size_t i = 0; i < fields.size(); ++i) {
    const Domain &set = setOf(i);
    auto known = std::ranges::find_if(spaces, [&](const Domain *other) {
      return (other == &set && set.kind() != FieldKind::Array) ||
             (set.isGrid() && other->linesUpWith(set));
    });
    Space space{uint32_t(known - spaces.begin()), uint32_t(set.shape.size()),
                std::ranges::any_of(set.shape, [](int64_t extent) {
                  return extent > INT32_MAX;
                })};
    if (known == spaces.end())
      spaces.push_back(&set);
    layout.push_back({fields[i], inputs[i].strideBytes, space});
  }
  return layout;
}

Part BlockInput::describe(bool withGhosts) const {
  Part part;
  part.fields.reserve(fields.size());
  for (size_t i = 0; i < fields.size(); ++i)
    if (const Domain &set = setOf(i); withGhosts || !set.hasGhosts())
      part.add(fields[i], set);
    else
      part.add(fields[i], set.after({}));
  return part;
}

Part BlockInput::borrow(bool withGhosts) const {
  Part part = describe(withGhosts);
  part.scattered = [this, withGhosts](size_t field, bool ownedOnly,
                                      const PieceVisitor &visit) {
    return read(field, {.withGhosts = withGhosts && !ownedOnly})
        .forEachPiece(visit);
  };
  return part;
}

uint64_t BlockInput::pack(size_t field, const View &view, std::byte *column,
                          const Progress &progress) const {
  const FieldInput &input = inputs[field];
  const Domain &set = setOf(field);
  if (!input.pager && !progress && set.patches.size() == 1 &&
      view.cut.empty() && (view.withGhosts || !set.hasGhosts()))
    return packColumn({fields[field], input.strideBytes}, input.patches[0],
                      set.cellsInMemory(), column);

  // A stage stays in the first-level cache.
  constexpr uint64_t stageBytes = 4 << 10;
  ColumnWriter writer(column);
  uint64_t elementBytes = fields[field].recordBytes();
  uint64_t perPiece = std::max<uint64_t>(stageBytes / elementBytes, 1);
  Bytes stage(perPiece * elementBytes);
  for (CellReader reader = read(field, view); reader.left() > 0;) {
    ByteSpan piece = reader.nextPiece(perPiece, stage.data());
    writer.append(piece, piece.data() + prefetchAheadBytes(1));
    if (progress)
      progress(column, writer.settledBytes());
  }
  return writer.finish();
}

} // namespace ds
