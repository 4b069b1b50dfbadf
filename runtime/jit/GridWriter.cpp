// Reduces whole grids: those that the kernel makes while each tile is in the
// cache, and the others from where they were put.
#include "runtime/jit/GridSlicer.h"
#include "runtime/jit/PartialWriter.h"
#include "runtime/jit/TileReader.h"
#include "runtime/jit/device/DeviceBoxes.h"
#include "runtime/reduce/CellSums.h"
#include "runtime/reduce/Tables.h"
#include "runtime/support/Cores.h"
#include "runtime/support/Text.h"

#include <algorithm>

namespace ds {
namespace {

/// A field of the block, at each of the cells of another grid.
class WeightReader {
public:
  /// `cells` says which those are.
  WeightReader(Projection cells, uint32_t field)
      : projection(std::move(cells)), field(field) {
    if (std::ranges::count(projection.aligned, field, &GridRef::field) == 0)
      projection.aligned.push_back({field});
  }

  Status open(const BlockInput &block) {
    const Field &given = block.fields[field];
    if (!block.setOf(field).isGrid())
      return Error{"the weight " + quote(given.name) + " is no grid"};
    Expected<Encoding> encoding = encodingOf(block.attributes, given);
    Expected<SweptCells> found =
        encoding ? SweptCells::find(projection, block) : encoding.error();
    if (!found)
      return found.error();
    decoder.emplace(given, *encoding);
    Expected<std::vector<CellReader>> readers =
        cells.emplace(std::move(*found))
            .read({.field = field, .alignedComponents = 1});
    if (!readers)
      return readers.error();
    reader.emplace(std::move(readers->front()));
    buffer.resize(abi::tileRecords * given.recordBytes());
    return {};
  }

  DeviceValues placeOn(DeviceRun &run) const {
    return DeviceValues::place(run, *reader, *decoder);
  }
  void skip(uint64_t count) { reader->skip(count); }
  const double *next(uint64_t count) {
    return decoder->decode(reader->next(count, buffer.data()), count);
  }

private:
  Projection projection;
  const uint32_t field;
  std::optional<SweptCells> cells;
  std::optional<CellReader> reader;
  std::optional<Decoder> decoder;
  Bytes buffer;
};

class GridWriter final : public PartialWriter {
public:
  explicit GridWriter(const ReductionInput &input)
      : projection(input.projection), block(input.block), fields(input.fields),
        firstCopy(input.firstCopy), isHeld(input.isHeld),
        isWindowOnGpu(projection.reduction.isHeldInRank() && block.isOnGpu()) {
    std::optional<ReducedGrid> weight = describeWeight();
    std::vector<Field> read = fields.fields;
    if (weight)
      read.push_back(weight->field);
    attributes =
        projection.changes->applyTo(withSharedAxes(block.attributes), read);
    // A window may be for the features alone.
    if (projection.hasFeatures && !projection.reduction.reducesEachOutput() &&
        !fields.has(FieldKind::Grid))
      return;
    Expected<std::vector<TakenGrid>> chosen = chooseGrids(
        projection.reduction, fields, firstCopy, attributes, weight);
    // A rank with no data need not put the grids.
    if (!chosen && block.ownedBytes() > 0)
      refusal = chosen.error();
    for (size_t i = 0; chosen && i < chosen->size(); ++i)
      if (!projection.hidesWeight ||
          (*chosen)[i].grid.field.name != projection.weight)
        grids.emplace_back(projection.reduction, std::move((*chosen)[i]));
  }

  StepSchema columns() const override {
    StepSchema schema;
    for (const Grid &grid : grids)
      if (size_t words = wordsOf(grid.plan.rule.layout); !grid.plan.probes)
        addBoxColumn(schema, words, boxesInPart(grid));
      else
        addKeyedColumns(schema, words,
                        grid.sums ? *grid.sums->keysUsed() : grid.plan.keys());
    return schema;
  }

  Status begin(const Part &part, ServiceCall &call) override {
    call.takeTile = [](auto, uint64_t) {};
    Status ready = refusal;
    size_t column = 0;
    for (Grid &grid : grids)
      ready = ready ? open(grid, part, column) : ready;
    if (ready)
      ready = openSweptWeight();
    if (ready)
      call.takeTile = std::bind_front(&GridWriter::takeTile, this);
    if (ready && std::ranges::all_of(grids, [&](const Grid &grid) {
          return !isSwept(grid) || grid.made || gainsFromDevice(grid.plan);
        }))
      call.takeFromDevice = std::bind_front(&GridWriter::takeFromDevice, this);
    call.keepsOnDevice =
        call.takeFromDevice && std::ranges::any_of(grids, [](const Grid &grid) {
          return grid.made.has_value();
        });
    return ready;
  }

  Status finish(Part &part, const KernelInput &input) override {
    threads = input.threads;
    Partial partial;
    for (Grid &grid : grids) {
      if (Status added = isDirect(grid)  ? makeDirect(grid, input)
                         : isSwept(grid) ? Status()
                                         : addCopy(grid, input.device);
          !added)
        return added;
      partial.grids.push_back(grid.taken.grid);
    }
    static_cast<StepSchema &>(part) = columns();
    part.partial = std::move(partial);
    return {};
  }

  std::vector<DirectGrid *> directGrids() override {
    std::vector<DirectGrid *> direct;
    for (Grid &grid : grids)
      if (grid.direct)
        direct.push_back(&*grid.direct);
    return direct;
  }

private:
  struct Grid {
    Grid(const Reduction &reduction, TakenGrid own)
        : taken(std::move(own)), plan(reduction, taken.grid) {}

    const TakenGrid taken;
    const GridRows plan;
    std::optional<Decoder> decoder;
    std::unique_ptr<CellSums> sums;
    Cut cut; ///< Of the block's field, unless it is swept.
    Word *rows = nullptr;
    // These three are in place of `sums` and `rows`.
    size_t directColumn = 0;
    std::optional<GatheredCells> made; ///< If it is swept.
    std::optional<DirectGrid> direct;  ///< Once it is finished.
  };

  bool isSwept(const Grid &grid) const { return grid.taken.field < firstCopy; }
  bool isDirect(const Grid &grid) const {
    return (isWindowOnGpu || (isHeld && !isSwept(grid))) &&
           !grid.taken.grid.mayRepeat;
  }
  uint32_t fieldOf(const Grid &grid) const {
    return projection.copied[grid.taken.field - firstCopy];
  }
  Domain boxesInPart(const Grid &grid) const {
    Domain boxes = grid.plan.boxesOf(grid.taken.set);
    // A window's last output needs room for the sums, but is made without them.
    return grid.direct || (isHeld && isDirect(grid)) ? Domain{boxes.shape}
                                                     : boxes;
  }
  /// Among the kernel's columns.
  std::optional<size_t> weightColumn() const {
    std::optional<size_t> found = fields.find(projection.weight);
    return found && *found < firstCopy ? found : std::nullopt;
  }

  std::optional<ReducedGrid> describeWeight() const {
    if (std::optional<size_t> i = fields.find(projection.weight))
      return {
          {fields.fields[*i], fields.setOf(*i).shape, fields.setOf(*i).cut}};
    std::optional<size_t> i = block.find(projection.weight);
    if (!i)
      return std::nullopt;
    Expected<Cut> cut = GridSlicer(projection, block).cutOf(*i);
    Domain set = block.setOf(*i).after(cut ? *cut : Cut());
    return {{block.fields[*i], set.shape, set.cut}};
  }

  Status open(Grid &grid, const Part &part, size_t &column) {
    const auto &[field, set, reduced] = grid.taken;
    Expected<Encoding> encoding = encodingOf(attributes, reduced.field);
    if (!encoding)
      return encoding.error();
    grid.decoder.emplace(reduced.field, *encoding);
    Expected<Cut> cut =
        isSwept(grid) ? Cut()
                      : GridSlicer(projection, block).cutOf(fieldOf(grid));
    if (!cut)
      return cut.error();
    grid.cut = std::move(*cut);
    if (isDirect(grid)) {
      grid.directColumn = column++;
      if (!isSwept(grid))
        return {};
      Expected<GatheredCells> room =
          GatheredCells::allocate(reduced.field, set.ownedCells());
      if (!room)
        return room.error();
      grid.made = std::move(*room);
      return {};
    }
    if (!grid.plan.probes) {
      grid.rows = columnOf<Word>(part, column);
      std::fill_n(grid.rows, part.columnBytes(column++) / sizeof(Word), 0);
      grid.sums = CellSums::ofBoxes(grid.plan, set, grid.rows);
      return {};
    }
    Expected<std::vector<AxisPlace>> places = placesOf(reduced, attributes);
    if (!places)
      return places.error();
    grid.sums = CellSums::ofProbes(grid.plan, set, *places,
                                   columnOf<int64_t>(part, column),
                                   columnOf<Word>(part, column + 1));
    column += 2;
    return {};
  }

  /// Fetches the cells, unless the GPU can add them.
  Status makeDirect(Grid &grid, const KernelInput &input) {
    using Source = DirectGrid::Source;
    DirectGrid &direct = grid.direct.emplace(
        grid.directColumn, grid.plan.boxesOf(grid.taken.set),
        grid.plan.rule.layout, *grid.decoder,
        grid.made ? Source{.block = &grid.made->block(), .isMade = true}
                  : Source{&block, fieldOf(grid), grid.cut},
        input);
    return direct.device ? Status() : direct.fetch();
  }

  Status openSweptWeight() {
    if (std::ranges::none_of(grids, [&](const Grid &grid) {
          return isSwept(grid) && grid.taken.grid.isWeighted;
        }))
      return {};
    std::optional<size_t> column = weightColumn();
    if (!column)
      return sweptWeight.emplace(projection, *block.find(projection.weight))
          .open(block);
    Expected<Encoding> encoding =
        encodingOf(attributes, fields.fields[*column]);
    if (!encoding)
      return encoding.error();
    weightDecoder.emplace(
        std::pair(*column, Decoder(fields.fields[*column], *encoding)));
    return {};
  }

  void takeTile(std::span<const std::byte *const> columns, uint64_t count) {
    const double *weights = sweptWeight ? sweptWeight->next(count) : nullptr;
    if (weightDecoder)
      weights =
          weightDecoder->second.decode(columns[weightDecoder->first], count);
    for (Grid &grid : grids)
      if (grid.made)
        grid.made->takeTile(columns[grid.taken.field], count);
      else if (isSwept(grid))
        grid.sums->add(grid.decoder->decode(columns[grid.taken.field], count),
                       grid.taken.grid.isWeighted ? weights : nullptr, count);
  }

  void takeFromDevice(DeviceColumns &columns) {
    if (columns.whyNotWhole) {
      columns.run.windowReason = columns.whyNotWhole;
      return columns.handOver(std::bind_front(&GridWriter::takeTile, this));
    }
    std::optional<DeviceValues> weights;
    if (sweptWeight)
      weights = sweptWeight->placeOn(columns.run);
    if (weightDecoder)
      weights = DeviceValues::of(columns, weightDecoder->first,
                                 weightDecoder->second);
    for (Grid &grid : grids)
      if (!isSwept(grid) || columns.count != grid.taken.set.ownedCells())
        continue;
      else if (grid.made)
        grid.made->takeWhole(columns.run.device,
                             columns.whole(grid.taken.field));
      else
        sumBoxesOnDevice(
            columns.run, grid.plan, grid.taken.set,
            DeviceValues::of(columns, grid.taken.field, *grid.decoder),
            grid.taken.grid.isWeighted ? &*weights : nullptr,
            columns.pieceRecords, grid.rows);
  }

  bool isOnDevice(const Grid &grid) const {
    return !block.inputs[fieldOf(grid)].gpu.empty();
  }

  unsigned threadsFor(const Grid &grid) const {
    if (std::ranges::any_of(block.inputs, [](const FieldInput &input) {
          return input.pager != nullptr;
        }))
      return 1;
    return ds::threadsFor(grid.taken.set.ownedCells() *
                              block.fields[fieldOf(grid)].recordBytes(),
                          threads);
  }

  Status addOnDevice(const Grid &grid, DeviceRun &run) const {
    std::optional<WeightReader> reader;
    if (Status opened = openWeights(grid, reader); !opened)
      return opened;
    DeviceRun::Scope scope(run);
    DeviceValues weights = reader ? reader->placeOn(run) : DeviceValues();
    sumBoxesOnDevice(run, grid.plan, grid.taken.set,
                     DeviceValues::place(run,
                                         block.read(fieldOf(grid), {grid.cut}),
                                         *grid.decoder),
                     reader ? &weights : nullptr, UINT64_MAX, grid.rows);
    return {};
  }

  Status addCopy(const Grid &grid, DeviceRun *run) const {
    if (run && run->code && isOnDevice(grid) && gainsFromDevice(grid.plan))
      return addOnDevice(grid, *run);
    std::vector<CellSums::Share> later = grid.sums->split(threadsFor(grid) - 1);
    std::vector<Status> added(later.size() + 1);
    shareOut(threads, added.size(), [&](size_t i) {
      added[i] = addCells(grid, i > 0 ? *later[i - 1].sums : *grid.sums,
                          i > 0 ? later[i - 1].first : 0,
                          i < later.size() ? later[i].first : UINT64_MAX);
    });
    return added[0];
  }

  Status openWeights(const Grid &grid,
                     std::optional<WeightReader> &weights) const {
    uint32_t field = fieldOf(grid);
    if (grid.taken.grid.isWeighted) {
      if (std::ranges::count(projection.changes->made, projection.weight) > 0)
        return Error{"the operators make the weight " +
                     quote(projection.weight) +
                     " for other cells than those of " +
                     quote(block.fields[field].name) +
                     "; let them read that too, or leave it out of 'keep'"};
      if (Status opened = weights
                              .emplace(Projection{.grid = GridRef{field},
                                                  .slice = projection.slice},
                                       *block.find(projection.weight))
                              .open(block);
          !opened)
        return Error{"the weight " + quote(projection.weight) +
                     " has no value for each cell of " +
                     quote(block.fields[field].name) +
                     "; leave that out of 'keep', or give it a service with a "
                     "weight of its own shape"};
    }
    return {};
  }

  /// If it fails, it does so for any cells.
  Status addCells(const Grid &grid, CellSums &sums, uint64_t first,
                  uint64_t end) const {
    uint32_t field = fieldOf(grid);
    std::optional<WeightReader> weights;
    if (Status opened = openWeights(grid, weights); !opened)
      return opened;
    uint64_t cellBytes = block.fields[field].recordBytes();
    uint64_t most = grid.plan.probes ? 2 : abi::tileRecords * (weights ? 1 : 4);
    Bytes buffer(most * cellBytes);
    CellReader reader = block.read(field, {grid.cut});
    Decoder decoder = *grid.decoder;
    uint64_t beyond = reader.left() - std::min(end, reader.left());
    reader.skip(first);
    if (weights)
      weights->skip(first);
    for (reader.skip(sums.skip()); reader.left() > beyond;
         reader.skip(sums.skip())) {
      ByteSpan piece = reader.nextPiece(std::min(most, reader.left() - beyond),
                                        buffer.data());
      uint64_t count = piece.size() / cellBytes;
      sums.add(decoder.decode(piece.data(), count),
               weights ? weights->next(count) : nullptr, count);
    }
    return {};
  }

  const Projection &projection;
  const BlockInput &block;
  const StepSchema fields;
  const size_t firstCopy;
  const bool isHeld, isWindowOnGpu;
  Attributes attributes;
  Status refusal;
  unsigned threads = 1;
  std::deque<Grid> grids;
  std::optional<WeightReader> sweptWeight;
  /// With the kernel's column that it is for.
  std::optional<std::pair<size_t, Decoder>> weightDecoder;
};

} // namespace

std::unique_ptr<PartialWriter>
PartialWriter::forGrids(const ReductionInput &input) {
  return std::make_unique<GridWriter>(input);
}

} // namespace ds
