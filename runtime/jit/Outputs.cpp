#include "runtime/jit/Outputs.h"

#include "runtime/support/Text.h"

#include <algorithm>

namespace ds {
namespace {

/// If the slice does not fit, writeOutputs() says so.
Domain slicedDomain(const Projection &projection, const FieldInput &field) {
  Expected<Cut> cut = projection.slice.resolve(field.domain->shape);
  return cut ? field.domain->after(*cut) : Domain();
}

bool hadGhosts(const BlockInput &block, const std::string &name) {
  for (size_t i = 0; i < block.fields().size(); ++i)
    if (block.layout()[i].field.name == name)
      return block.fields()[i].domain->wasPutWithGhosts();
  return false;
}

std::byte *writable(const std::byte *column) {
  return const_cast<std::byte *>(column);
}

Status finishPart(const Projection &projection, ServiceResult result,
                  const KernelInput &input, Part &part) {
  if (result.fault)
    return *result.fault;
  if (!projection.keepsGrid)
    part.count = result.kept;
  else if (result.kept !=
           slicedDomain(projection, input.block->fields()[*projection.grid])
               .ownedCells())
    return Error{"the operators' loop did not reach every cell of rank " +
                 std::to_string(input.rank)};
  part.pattern = result.pattern;
  part.features = std::move(result.features);
  part.checksums = std::move(result.checksums);
  for (uint32_t field : projection.copied) {
    Expected<Cut> cut =
        projection.slice.resolve(input.block->fields()[field].domain->shape);
    if (!cut)
      return errorAt(projection.sliceOrigin, cut.error().message);
    part.checksums.push_back(input.block->pack(
        field, {*cut}, writable(part.columns[part.checksums.size()]),
        input.progress));
  }
  return {};
}

} // namespace

Part describeOutput(const Kernel &kernel, size_t service,
                    const BlockInput &block) {
  const Projection &projection = kernel.projection(service);
  Domain cells;
  if (projection.grid)
    cells = slicedDomain(projection, block.fields()[*projection.grid]);
  bool givesRecords = projection.grid && !projection.keepsGrid;
  Part part{.count = projection.keepsGrid
                         ? block.records()
                         : kernel.maxKept(service, projection.grid
                                                       ? cells.ownedCells()
                                                       : block.records())};
  for (const Field &field : kernel.outputFields(service)) {
    if (!projection.keepsGrid) {
      part.add(field);
      continue;
    }
    cells.ghosts = cells.cut == block.fields()[*projection.grid].domain->cut &&
                           hadGhosts(block, field.name)
                       ? Ghosts::Dropped
                       : Ghosts::AsPut;
    part.add(field, cells);
  }

  std::vector<uint32_t> spacesNoted;
  auto noteGrid = [&](uint32_t i, bool isThinned) {
    const auto &[field, strideBytes, space] = block.layout()[i];
    if ((isThinned || projection.slice.appliesTo(space.dims)) &&
        std::ranges::count(spacesNoted, space.number) == 0) {
      spacesNoted.push_back(space.number);
      part.gridsRead.push_back(
          {field.name, block.fields()[i].domain->after({})});
    }
  };
  if (projection.grid)
    noteGrid(*projection.grid, givesRecords);

  std::optional<uint32_t> counted = projection.grid;
  for (uint32_t i : projection.copied) {
    const StridedField &given = block.layout()[i];
    // Beside the cells that were kept, the block's records are arrays.
    if (given.space.isRecords() && !givesRecords)
      part.add(given.field);
    else
      part.add(given.field, slicedDomain(projection, block.fields()[i]));
    noteGrid(i, /*isThinned=*/false);
    if (!counted && given.space.isGrid())
      counted = i;
  }
  if (counted && (givesRecords || part.recordFields().empty()))
    part.cellsSeen = block.fields()[*counted].domain->ownedCells();
  return part;
}

std::vector<std::optional<Error>> writeOutputs(const Kernel &kernel,
                                               const KernelInput &input,
                                               std::span<Part> parts) {
  std::vector<ServiceCall> calls;
  for (const Part &part : parts) {
    size_t columns = kernel.outputFields(calls.size()).size();
    ServiceCall &call = calls.emplace_back(ServiceCall{&part.params});
    std::ranges::transform(std::span(part.columns).first(columns),
                           std::back_inserter(call.columns), writable);
  }
  std::vector<ServiceResult> results = kernel.run(input, calls);
  std::vector<std::optional<Error>> errors(parts.size());
  for (size_t s = 0; s < parts.size(); ++s)
    if (Status done = finishPart(kernel.projection(s), std::move(results[s]),
                                 input, parts[s]);
        !done)
      errors[s] = done.error();
  return errors;
}

} // namespace ds
