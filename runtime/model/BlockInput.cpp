#include "runtime/model/BlockInput.h"

#include "runtime/model/Axes.h"
#include "runtime/model/Encoding.h"
#include "runtime/model/Marshal.h"

#include <algorithm>
#include <map>

namespace ds {
namespace {

Decoding decodingOf(const Attributes &attributes, const Field &field) {
  Expected<Encoding> encoding = encodingOf(attributes, field);
  // A kernel that reads the field will then ask for its numbers, and fail.
  if (!encoding)
    return {.missingValues = 1};
  return {uint32_t(encoding->missing.size() / sizeOf(field.type)),
          encoding->isPacked(), encoding->addend};
}

/// Grids of one shape do not have the same cells if they lie along other axes.
void separateByAxes(Layout &layout, const Attributes &attributes) {
  std::map<uint32_t, std::vector<std::pair<AxisNames, uint32_t>>> namings;
  auto unused = uint32_t(layout.size());
  for (StridedField &each : layout) {
    if (!each.space.isGrid())
      continue;
    AxisNames axes = axisNames(attributes, each.field.name, each.space.dims);
    if (axes.empty())
      continue;
    auto &known = namings[each.space.number];
    auto alike = std::ranges::find_if(known, [&](const auto &other) {
      return !areOtherAxes(attributes, axes, other.first);
    });
    if (alike == known.end())
      alike = known.emplace(alike, std::move(axes),
                            known.empty() ? each.space.number : ++unused);
    each.space.number = alike->second;
  }
}

} // namespace

BlockInput::BlockInput(const Part &part, const Attributes &given)
    : StepSchema(part), attributes(part.changes->applyTo(given, part.fields)) {
  for (size_t i = 0; i < fields.size(); ++i)
    inputs.push_back(FieldInput::packed(part.columns[i], fields[i], setOf(i)));
}

bool BlockInput::isOnGpu() const {
  return !std::ranges::all_of(inputs, &std::string::empty, &FieldInput::gpu);
}

Layout BlockInput::layout() const {
  Layout layout = plainLayout();
  // A pager gives packed elements, and a GPU's code takes any stride.
  for (size_t i = 0; i < fields.size(); ++i) {
    layout[i].strideBytes =
        inputs[i].pager ? fields[i].recordBytes() : inputs[i].strideBytes;
    layout[i].gpu = inputs[i].gpu;
  }
  if (!attributes.listed(&AttributeTable::dimensions).empty())
    separateByAxes(layout, attributes);
  for (const Attribute *value : attributes.listed(&AttributeTable::values))
    if (std::optional<Field> field = constantField(*value);
        field && !fields.empty() && !find(field->name))
      layout.push_back({*field, field->recordBytes()});
  for (size_t i = 0; attributes.hasEncodings() && i < layout.size(); ++i)
    layout[i].decoding = decodingOf(attributes, layout[i].field);
  for (size_t i = fields.size(); i < layout.size(); ++i)
    layout[i].decoding.isConstant = true;
  return layout;
}

Part BlockInput::describe(bool withGhosts) const {
  if (sets.empty())
    return {StepSchema(*this)};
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
  auto stage =
      std::make_unique_for_overwrite<std::byte[]>(perPiece * elementBytes);
  for (CellReader reader = read(field, view); reader.left() > 0;) {
    ByteSpan piece = reader.nextPiece(perPiece, stage.get());
    writer.append(piece, piece.data() + prefetchAheadBytes(1));
    if (progress)
      progress(column, writer.settledBytes());
  }
  return writer.finish();
}

} // namespace ds
