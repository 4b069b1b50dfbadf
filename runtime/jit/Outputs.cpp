#include "runtime/jit/Outputs.h"

#include "runtime/support/Text.h"

#include <algorithm>

namespace ds {
namespace {

/// If the slice does not fit, writeOutputs() says so.
Domain sliced(const Projection &projection, const Domain &set) {
  Expected<Cut> cut = projection.slice.resolve(set.shape);
  return cut ? set.after(*cut) : Domain();
}

std::byte *writable(const std::byte *column) {
  return const_cast<std::byte *>(column);
}

Status finishPart(const Projection &projection, ServiceResult result,
                  const KernelInput &input, Part &part) {
  if (result.fault)
    return *result.fault;
  if (!projection.keepsGrid)
    part.setRecords("", result.kept);
  else if (result.kept !=
           sliced(projection, input.block->setOf(*projection.grid))
               .ownedCells())
    return Error{"the operators' loop did not reach every cell of rank " +
                 std::to_string(input.rank)};
  part.pattern = result.pattern;
  part.features = std::move(result.features);
  part.checksums = std::move(result.checksums);
  for (uint32_t field : projection.copied) {
    Expected<Cut> cut =
        projection.slice.resolve(input.block->setOf(field).shape);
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
  Domain output = projection.grid
                      ? sliced(projection, block.setOf(*projection.grid))
                      : *block.recordsOf("");
  Part part;
  if (!projection.keepsGrid)
    output = Domain::ofLength(kernel.maxKept(service, output.ownedCells()), "");
  for (const Field &field : kernel.outputFields(service)) {
    if (projection.keepsGrid) {
      std::optional<size_t> given = block.find(field.name);
      output.ghosts = output.cut == block.setOf(*projection.grid).cut &&
                              given && block.setOf(*given).wasPutWithGhosts()
                          ? Ghosts::Dropped
                          : Ghosts::AsPut;
    }
    part.add(field, output);
  }

  auto noteGrid = [&](uint32_t i, bool isThinned) {
    const Domain &set = block.setOf(i);
    if ((isThinned || projection.slice.appliesTo(set.shape.size())) &&
        std::ranges::none_of(part.gridsRead, [&](const GridRead &noted) {
          return noted.domain.linesUpWith(set);
        }))
      part.gridsRead.push_back({block.fields[i].name, set.after({})});
  };
  bool givesRecords = projection.grid && !projection.keepsGrid;
  if (projection.grid)
    noteGrid(*projection.grid, givesRecords);
  std::optional<uint32_t> counted = projection.grid;
  for (uint32_t i : projection.copied) {
    Domain set = sliced(projection, block.setOf(i));
    // Beside the cells that were kept, the block's records are arrays.
    if (givesRecords)
      set.group.reset();
    part.add(block.fields[i], set);
    noteGrid(i, /*isThinned=*/false);
    if (!counted && set.isGrid())
      counted = i;
  }
  if (counted && (givesRecords || !part.has(FieldKind::Records)))
    part.cellsSeen = block.setOf(*counted).ownedCells();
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
