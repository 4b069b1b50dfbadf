#include "runtime/model/BlockInput.h"

#include "runtime/model/Marshal.h"

#include <algorithm>

namespace ds {
namespace {

/// A piece stays in the second-level cache, and a stage in the first.
constexpr uint64_t pieceBytes = 256 << 10, stageBytes = 4 << 10;

Status readPieces(CellReader reader, uint64_t elementBytes, uint64_t perPiece,
                  const PieceVisitor &visit) {
  perPiece = std::min(std::max<uint64_t>(perPiece, 1), reader.left());
  auto buffer =
      std::make_unique_for_overwrite<std::byte[]>(perPiece * elementBytes);
  while (uint64_t count = std::min(perPiece, reader.left()))
    if (Status seen =
            visit({reader.next(count, buffer.get()), count * elementBytes});
        !seen)
      return seen;
  return {};
}

} // namespace

BlockInput::BlockInput(const Part &part) : count(part.count) {
  std::vector<std::shared_ptr<const Domain>> domains;
  for (const Domain &domain : part.domains)
    domains.push_back(std::make_shared<Domain>(domain));
  for (size_t i = 0; i < part.fields.size(); ++i) {
    const Field &field = part.fields[i];
    const std::byte *next = part.columns[i];
    if (!part.domain(i)) {
      addRecords(field, field.recordBytes(), next, part.count);
      continue;
    }
    FieldInput input{domains[part.domainOf[i] - 1]};
    for (const Patch &patch : input.domain->patches)
      input.patches.push_back(std::exchange(
          next, next + cellsInMemory(patch) * field.recordBytes()));
    add(field, std::move(input));
  }
}

void BlockInput::addRecords(Field field, uint64_t strideBytes,
                            const std::byte *records, uint64_t recordCount,
                            std::shared_ptr<Pager> pager) {
  count = recordCount;
  if (!recordDomain)
    recordDomain = std::make_shared<Domain>(Domain::ofLength(count));
  fieldLayout.push_back({std::move(field), strideBytes});
  inputs.push_back({recordDomain, {records}, std::move(pager)});
}

void BlockInput::add(Field field, FieldInput input) {
  const Domain &domain = *input.domain;
  auto known = std::ranges::find_if(spaces, [&](const auto &other) {
    return domain.isGrid() &&
           (other == input.domain || other->linesUpWith(domain));
  });
  Space space{uint32_t(known - spaces.begin() + 1),
              uint32_t(domain.shape.size()),
              std::ranges::any_of(domain.shape, [](int64_t extent) {
                return extent > INT32_MAX;
              })};
  if (known == spaces.end())
    spaces.push_back(input.domain);
  uint64_t strideBytes = field.recordBytes();
  fieldLayout.push_back({std::move(field), strideBytes, space});
  inputs.push_back(std::move(input));
}

uint64_t BlockInput::sizeBytes() const {
  uint64_t total = 0;
  for (size_t i = 0; i < inputs.size(); ++i)
    total +=
        inputs[i].domain->ownedCells() * fieldLayout[i].field.recordBytes();
  return total;
}

Part BlockInput::describe(bool withGhosts) const {
  Part part{.count = count};
  part.fields.reserve(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Field &field = fieldLayout[i].field;
    const Domain &domain = *inputs[i].domain;
    if (fieldLayout[i].space.isRecords())
      part.add(field);
    else if (withGhosts || !domain.hasGhosts())
      part.add(field, domain);
    else
      part.add(field, domain.after({}));
  }
  return part;
}

Part BlockInput::borrow(bool withGhosts) const {
  Part part = describe(withGhosts);
  part.scattered = [this, withGhosts](size_t field, bool ownedOnly,
                                      const PieceVisitor &visit) {
    return forEachPiece(field, {.withGhosts = withGhosts && !ownedOnly}, visit);
  };
  return part;
}

CellReader BlockInput::read(size_t field, const View &view) const {
  const StridedField &laid = fieldLayout[field];
  return {inputs[field], laid.field.recordBytes(), laid.strideBytes, view};
}

Status BlockInput::forEachPiece(size_t field, const View &view,
                                const PieceVisitor &visit) const {
  uint64_t elementBytes = fieldLayout[field].field.recordBytes();
  return readPieces(read(field, view), elementBytes, pieceBytes / elementBytes,
                    visit);
}

uint64_t BlockInput::pack(size_t field, const View &view, std::byte *column,
                          const Progress &progress) const {
  const FieldInput &input = inputs[field];
  if (!input.pager && !progress && input.domain->patches.size() == 1 &&
      view.cut.empty() && (view.withGhosts || !input.domain->hasGhosts()))
    return packColumn(fieldLayout[field], input.patches[0],
                      input.domain->cellsInMemory(), column);

  ColumnWriter writer(column);
  uint64_t elementBytes = fieldLayout[field].field.recordBytes();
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
