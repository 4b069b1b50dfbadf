#include "runtime/jit/Outputs.h"

#include "runtime/jit/GridSlicer.h"
#include "runtime/jit/Invocation.h"
#include "runtime/jit/SweptCells.h"
#include "runtime/jit/TrackLookup.h"
#include "runtime/jit/device/DevicePacking.h"
#include "runtime/support/Lists.h"

#include <algorithm>

namespace ds {
namespace {

std::byte *writable(const std::byte *column) {
  return const_cast<std::byte *>(column);
}

/// A mistake that only this block shows.
Error inBlock(const Projection &projection, const KernelInput &input,
              const Error &error) {
  return error.located
             ? error
             : errorAt(projection.reduction.origin,
                       error.message + " (rank " + std::to_string(input.rank) +
                           ", step " + std::to_string(input.step) + ")");
}

Status finishPart(const Projection &projection, ServiceResult result,
                  const KernelInput &input, PartialWriter *partial,
                  Part &part) {
  if (result.fault)
    return *result.fault;
  if (!projection.keepsGrid)
    part.setRecords(projection.group, result.kept);
  else if (Expected<SweptCells> cells =
               SweptCells::find(projection, *input.block);
           result.kept != cells->set().after(cells->cut).ownedCells())
    return Error{"the operators' loop did not reach every cell of rank " +
                 std::to_string(input.rank)};
  part.features = std::move(result.features);
  part.pattern = result.pattern;
  part.sieve = std::move(result.sieve);
  if (partial) {
    if (Status finished = partial->finish(part, input); !finished)
      return inBlock(projection, input, finished.error());
    part.computeChecksums();
    return {};
  }
  part.checksums = std::move(result.checksums);
  GridSlicer slicer(projection, *input.block);
  std::vector<FieldToPack> copied;
  for (uint32_t field : projection.copied) {
    Expected<Cut> cut = slicer.cutOf(field);
    if (!cut)
      return cut.error();
    copied.push_back(
        {field,
         {*cut},
         writable(part.columns[part.checksums.size() + copied.size()])});
  }
  appendAll(part.checksums, packFields(input, copied, part.memory));
  return {};
}

/// Where something does not fit, the set is empty, and writeOutputs() says why.
class OutputDescriber {
public:
  OutputDescriber(const Projection &projection, const BlockInput &block,
                  uint64_t roomBytes)
      : projection(projection), block(block), roomBytes(roomBytes) {
    part.changes = projection.changes;
  }

  Part describe(const Kernel &kernel, size_t service) {
    Domain output = projection.grid ? sweptCells() : sweptRecords();
    if (!projection.keepsGrid)
      output = Domain::ofLength(kernel.maxKept(service, output.ownedCells()),
                                projection.group);
    mostKept = output.ownedCells();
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
    if (cellsSeen && (givesRecords() || projection.reduction ||
                      !part.has(FieldKind::Records)))
      part.cellsSeen = *cellsSeen;
    part.recordsLeftOut = block.records() - recordsSeen;
    return std::move(part);
  }

  /// Likewise, for a service that ends in a reduction. Sets `described`.
  std::unique_ptr<PartialWriter> describePartial(const Kernel &kernel,
                                                 size_t service, bool isHeld,
                                                 Part &described) {
    Part fields = describe(kernel, service);
    ReductionInput input{projection,        block,
                         std::move(fields), kernel.outputFields(service).size(),
                         mostKept,          isHeld,
                         roomBytes};
    std::unique_ptr<PartialWriter> writer =
        projection.binned ? PartialWriter::forBins(input)
                          : PartialWriter::forGrids(input);
    described = std::move(input.fields);
    static_cast<StepSchema &>(described) = writer->columns();
    return writer;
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
        isSliced || givesRecords() || projection.reduction ||
        mayRepeatCells(block.attributes, name))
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
          (projection.slice.appliesTo(given.shape.size()) ||
           (projection.reduction && given.isGrid())) &&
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
  const uint64_t roomBytes;
  Part part;
  bool isSliced = false;
  std::optional<uint64_t> cellsSeen;
  std::vector<const Domain *> groupsSeen;
  uint64_t recordsSeen = 0, mostKept = 0;
};

Status openLookup(const Projection &projection, const KernelInput &input,
                  const Part &part, std::optional<TrackLookup> &lookup) {
  Expected<TrackView> view =
      input.tracks->view(part.service.name, TrackState::in(part.params).link);
  if (!view)
    return view.error();
  return lookup
      .emplace(std::move(*view),
               projection.reduction.track->steps.contains(input.step),
               projection.trackColumns)
      .check();
}

/// Turns the columns past the `stored` ones into a feature.
void takeArrivals(const TrackLookup &lookup, size_t stored, uint64_t &roomBytes,
                  ServiceResult &result) {
  Expected<Arrivals> arrivals = lookup.arrivals(result.kept, roomBytes);
  if (!arrivals) {
    result.fault = arrivals.error();
    return;
  }
  roomBytes -= arrivals->rows.size();
  result.checksums.resize(stored);
  result.features.push_back(arrivalsFeature(std::move(*arrivals)));
}

} // namespace

Part describeOutput(const Kernel &kernel, size_t service,
                    const BlockInput &block, bool isHeld, uint64_t roomBytes) {
  OutputDescriber describer(kernel.projection(service), block, roomBytes);
  if (!kernel.projection(service).reduction)
    return describer.describe(kernel, service);
  Part part;
  describer.describePartial(kernel, service, isHeld, part);
  part.isHeld = isHeld;
  return part;
}

std::vector<std::optional<Error>> writeOutputs(const Kernel &kernel,
                                               const KernelInput &input,
                                               std::span<Part> parts,
                                               PartialWriters *writers) {
  std::vector<ServiceCall> calls;
  PartialWriters partials(parts.size());
  std::vector<std::optional<TrackLookup>> lookups(parts.size());
  std::optional<HostStateGuard> guard;
  for (size_t s = 0; s < parts.size(); ++s) {
    const Projection &projection = kernel.projection(s);
    ServiceCall &call = calls.emplace_back(ServiceCall{&parts[s].params});
    call.memory = parts[s].memory;
    if (projection.reduction.track) {
      if (Status opened = openLookup(projection, input, parts[s], lookups[s]))
        call.lookup = &*lookups[s];
      else
        call.refusal = inBlock(projection, input, opened.error());
    }
    if (!projection.reduction) {
      call.takesRoom = keepsRecords(projection);
      std::ranges::transform(
          std::span(parts[s].columns).first(kernel.outputFields(s).size()),
          std::back_inserter(call.columns), writable);
      continue;
    }
    if (!guard)
      guard.emplace();
    Part unused;
    partials[s] = OutputDescriber(projection, *input.block, input.roomBytes)
                      .describePartial(kernel, s, parts[s].isHeld, unused);
    if (Status begun = partials[s]->begin(parts[s], call); !begun)
      call.refusal = inBlock(projection, input, begun.error());
    if (const std::optional<Window> &window = projection.reduction.window;
        window && input.block->ownedBytes() > 0)
      if (auto clock = window->clockOf(input.step, input.block->attributes);
          !clock)
        call.refusal = inBlock(projection, input, clock.error());
  }
  std::vector<ServiceResult> results = kernel.run(input, calls);
  std::vector<std::optional<Error>> errors(parts.size());
  uint64_t arrivalBytes = input.mostArrivalBytes;
  for (size_t s = 0; s < parts.size(); ++s) {
    if (lookups[s] && !results[s].fault)
      takeArrivals(*lookups[s], calls[s].columns.size(), arrivalBytes,
                   results[s]);
    if (Status done = finishPart(kernel.projection(s), std::move(results[s]),
                                 input, partials[s].get(), parts[s]);
        !done)
      errors[s] = done.error();
  }
  if (writers)
    *writers = std::move(partials);
  return errors;
}

} // namespace ds
