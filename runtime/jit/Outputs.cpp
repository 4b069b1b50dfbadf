#include "runtime/jit/Outputs.h"

#include "runtime/jit/GridSlicer.h"
#include "runtime/jit/SweptCells.h"

#include <algorithm>

namespace ds {
namespace {

std::byte *writable(const std::byte *column) {
  return const_cast<std::byte *>(column);
}

Status finishPart(const Projection &projection, ServiceResult result,
                  const KernelInput &input, Part &part) {
  if (result.fault)
    return *result.fault;
  if (!projection.keepsGrid)
    part.setRecords(projection.group, result.kept);
  else if (Expected<SweptCells> cells =
               SweptCells::find(projection, *input.block);
           result.kept != cells->set().after(cells->cut).ownedCells())
    return Error{"the operators' loop did not reach every cell of rank " +
                 std::to_string(input.rank)};
  part.pattern = result.pattern;
  part.features = std::move(result.features);
  part.checksums = std::move(result.checksums);
  GridSlicer slicer(projection, *input.block);
  for (uint32_t field : projection.copied) {
    Expected<Cut> cut = slicer.cutOf(field);
    if (!cut)
      return cut.error();
    part.checksums.push_back(input.block->pack(
        field, {*cut}, writable(part.columns[part.checksums.size()]),
        input.progress));
  }
  return {};
}

/// Where something does not fit, the set is empty, and writeOutputs() says why.
class OutputDescriber {
public:
  OutputDescriber(const Projection &projection, const BlockInput &block)
      : projection(projection), block(block) {
    part.changes = projection.changes;
  }

  Part describe(const Kernel &kernel, size_t service) {
    Domain output = projection.grid ? sweptCells() : sweptRecords();
    if (!projection.keepsGrid)
      output = Domain::ofLength(kernel.maxKept(service, output.ownedCells()),
                                projection.group);
    for (const Field &field : kernel.outputFields(service)) {
      if (projection.keepsGrid) {
        std::optional<size_t> given = block.find(field.name);
        output.ghosts =
            !isSliced && given && block.setOf(*given).wasPutWithGhosts()
                ? Ghosts::Dropped
                : Ghosts::AsPut;
      }
      part.add(field, output);
    }
    addCopies();
    if (cellsSeen && (givesRecords() || !part.has(FieldKind::Records)))
      part.cellsSeen = *cellsSeen;
    part.recordsLeftOut = block.records() - recordsSeen;
    return std::move(part);
  }

private:
  bool givesRecords() const { return projection.grid && !projection.keepsGrid; }

  Domain sweptRecords() {
    const Domain *records = block.recordsOf(projection.group);
    if (records)
      noteRecords(*records);
    return records ? *records : Domain();
  }

  Domain sweptCells() {
    Expected<SweptCells> cells = SweptCells::find(projection, block);
    if (!cells)
      return {};
    isSliced = !cells->cut.empty();
    cellsSeen = cells->set().ownedCells();
    // Ranks may store the same cells of some grids, but not count them twice.
    if (const std::string &name = block.fields[projection.grid->field].name;
        isSliced || givesRecords() || mayRepeatCells(block.attributes, name))
      noteGrid(name, cells->set());
    return cells->set().after(cells->cut);
  }

  void addCopies() {
    GridSlicer slicer(projection, block);
    for (uint32_t i : projection.copied) {
      Expected<Cut> cut = slicer.cutOf(i);
      Domain set = cut ? slicer.setOf(i).after(*cut) : Domain();
      const Domain &given = block.setOf(i);
      // The cells that were kept are now their group's records.
      if (givesRecords() && set.group == projection.group)
        set.group.reset();
      if (set.group)
        noteRecords(given);
      part.add(block.fields[i], set);
      if (const std::string &name = block.fields[i].name;
          projection.slice.appliesTo(given.shape.size()) &&
          !mayRepeatCells(block.attributes, name))
        noteGrid(name, given);
      if (!cellsSeen && given.isGrid())
        cellsSeen = given.ownedCells();
    }
  }

  void noteRecords(const Domain &set) {
    if (std::ranges::count(groupsSeen, &set) > 0)
      return;
    groupsSeen.push_back(&set);
    recordsSeen += set.ownedCells();
  }

  void noteGrid(const std::string &name, const Domain &set) {
    if (std::ranges::none_of(part.gridsRead, [&](const GridRead &noted) {
          return noted.domain.linesUpWith(set);
        }))
      part.gridsRead.push_back({name, set.after({})});
  }

  const Projection &projection;
  const BlockInput &block;
  Part part;
  bool isSliced = false;
  std::optional<uint64_t> cellsSeen;
  std::vector<const Domain *> groupsSeen;
  uint64_t recordsSeen = 0;
};

} // namespace

Part describeOutput(const Kernel &kernel, size_t service,
                    const BlockInput &block) {
  return OutputDescriber(kernel.projection(service), block)
      .describe(kernel, service);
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
