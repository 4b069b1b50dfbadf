#include "runtime/model/Paths.h"
#include "runtime/pipeline/collective/CloudInCell.h"
#include "runtime/pipeline/collective/Collectives.h"
#include "runtime/pipeline/collective/Shares.h"
#include "runtime/support/Lists.h"
#include "runtime/support/Text.h"

namespace ds {
namespace {

constexpr uint64_t maxPieceBytes = 1 << 20;

/// A cell lies at its centre.
Attributes describeGrids(const InputFile &input, const BinBox &box,
                         const std::vector<Field> &grids) {
  std::vector<double> spacing = transformed(box.axes, &BinAxis::spacing);
  std::vector<double> origin = transformed(box.axes, [](const BinAxis &axis) {
    return axis.lo + axis.spacing() / 2;
  });
  // A grid of one dimension that is named as its axis would be its coordinates.
  std::vector<std::string> axes = box.axisNames;
  for (const Field &grid : grids)
    if (axes.size() == 1 && leafOf(grid.name) == axes[0])
      axes[0] += "_bin";
  std::vector<Attribute> all = attributesFor(input, {}, grids).all();
  // A step with no fields has no position, and so no axes.
  for (const Field &grid :
       std::span(grids).first(axes.empty() ? 0 : grids.size())) {
    all.push_back(Attribute::ofNumbers(grid.name + "/origin", origin));
    all.push_back(Attribute::ofNumbers(grid.name + "/spacing", spacing));
    all.push_back(
        Attribute::ofText(grid.name + "/dimensions", join(axes, " ")));
  }
  return Attributes(std::move(all));
}

/// Each member sums its own records over a window of the grid, as much as its
/// memory holds, and sends each cell's sums to the member that stores it.
class Depositor {
public:
  Depositor(const Task &task, RecordReader &reader,
            const action::Deposit &deposit, const BinBox &box,
            std::vector<Key> weights, std::vector<Field> grids)
      : task(task), comm(task.comm), reader(reader), clouds(deposit, box),
        weights(std::move(weights)), grids(std::move(grids)),
        shape(deposit.mesh.cells), cellCount(ownedCells(wholeOf(shape))),
        planeCells(cellCount / shape[0]),
        slabPlanes(std::max<uint64_t>(blockLength / planeCells, 1)),
        cellBytes(this->grids.size() * sizeof(FixedSum)),
        filler(task,
               describeSlabs(describeGrids(reader.file(), box, this->grids))) {}

  Expected<std::vector<Block>> run() {
    chooseScales();
    uint64_t windowCells =
        std::clamp<uint64_t>(task.memoryBytes / 2 / cellBytes, 1, cellCount);
    for (Stretch rest{0, cellCount}; rest.size() > 0;) {
      Stretch window = rest.take(windowCells);
      Expected<Mapping> memory =
          agreed(comm, mapWorkspace(window.size() * cellBytes));
      if (!memory)
        return memory.error();
      auto *sums = reinterpret_cast<FixedSum *>(memory->get());
      for (Stretch own = shareOf(comm, reader.all()); own.size() > 0;)
        accumulate(own.take(reader.tileLength()), window, sums);
      reduce(window, sums);
    }
    Status read = reader.outcome();
    return read ? filler.finish() : read.error();
  }

private:
  /// A block is a slab of whole planes.
  Stretch slabsOf(size_t member) const {
    return Stretch{0, (shape[0] + slabPlanes - 1) / slabPlanes}.part(
        member, comm.size());
  }
  uint64_t slabCells() const { return slabPlanes * planeCells; }
  Stretch cellsOf(Stretch slabs) const {
    return Stretch{slabs.first * slabCells(), slabs.end * slabCells()}.within(
        {0, cellCount});
  }

  std::vector<Block> describeSlabs(const Attributes &attributes) const {
    std::vector<Block> blocks;
    for (Stretch rest = slabsOf(comm.ownRank()); rest.size() > 0;) {
      Stretch slab = rest.take(1), cells = cellsOf(slab);
      Patch patch = wholeOf(shape);
      patch[0] = {int64_t(cells.first / planeCells),
                  int64_t(cells.size() / planeCells)};
      Part part;
      for (const Field &grid : grids)
        part.add(grid, {shape, {patch}});
      blocks.push_back(
          makeBlock(reader.file(), attributes, slab.first, std::move(part)));
    }
    return blocks;
  }

  void chooseScales() {
    scales.emplace_back(1, reader.all().size());
    for (Key weight : weights) {
      double largest = 0;
      for (Stretch own = shareOf(comm, reader.all()); own.size() > 0;) {
        reader.readValues(weight, own.take(reader.tileLength()), terms[0]);
        for (double term : terms[0])
          largest = std::max(largest, std::isfinite(term) ? std::abs(term) : 0);
      }
      scales.emplace_back(std::ranges::max(comm.share(largest)),
                          reader.all().size());
    }
  }

  void accumulate(Stretch tile, Stretch window, FixedSum *sums) {
    terms[0].assign(tile.size(), scales[0].apply(1));
    for (size_t grid = 1; grid < grids.size(); ++grid) {
      reader.readValues(weights[grid - 1], tile, terms[grid]);
      for (double &term : terms[grid])
        term = scales[grid].apply(term);
    }
    clouds.scatter(reader, tile, terms, window, sums);
  }

  void reduce(Stretch window, const FixedSum *sums) {
    uint64_t pieceCells = std::max<uint64_t>(
        std::min(task.memoryBytes / 12 / comm.size(), maxPieceBytes) /
            cellBytes,
        1);
    std::vector<Stretch> unsent;
    for (size_t member = 0; member < comm.size(); ++member)
      unsent.push_back(cellsOf(slabsOf(member)).within(window));
    while (std::ranges::any_of(unsent, &Stretch::size)) {
      uint64_t first = unsent[comm.ownRank()].first;
      std::vector<Bytes> outgoing;
      for (Stretch &rest : unsent) {
        Stretch piece = rest.take(pieceCells);
        outgoing.push_back(
            copyBytes(sums + (piece.first - window.first) * grids.size(),
                      piece.size() * cellBytes));
      }
      store({first, unsent[comm.ownRank()].first},
            comm.exchange(std::move(outgoing)));
    }
  }

  void store(Stretch cells, const std::vector<Bytes> &fromMember) {
    std::vector<double> values;
    for (Stretch rest = cells; rest.size() > 0;) {
      uint64_t slab = rest.first / slabCells();
      Stretch inSlab = rest.take((slab + 1) * slabCells() - rest.first);
      for (size_t grid = 0; grid < grids.size(); ++grid) {
        values.clear();
        for (uint64_t cell = inSlab.first; cell < inSlab.end; ++cell) {
          FixedSum total;
          for (const Bytes &theirs : fromMember)
            total.add(load<FixedSum>(
                theirs.data(), (cell - cells.first) * grids.size() + grid));
          values.push_back(scales[grid].valueOf(total));
        }
        filler.append(slab - slabsOf(comm.ownRank()).first, grid,
                      std::as_bytes(std::span(values)));
      }
    }
  }

  const Task &task;
  const Communicator &comm;
  RecordReader &reader;
  Clouds clouds;
  const std::vector<Key> weights;
  const std::vector<Field> grids; ///< The count, then the weights.
  const Shape shape;
  const uint64_t cellCount, planeCells, slabPlanes, cellBytes;
  BlockFiller filler;
  std::vector<FixedScale> scales;
  std::vector<std::vector<double>> terms{grids.size()};
};

/// They are in the group of the records, and are named as the weights were.
Expected<std::vector<Field>> nameGrids(const action::Deposit &deposit,
                                       const std::string &group) {
  std::vector<Field> grids = {{childOf(group, "count")}};
  for (const std::string &weight : deposit.weights) {
    std::string name = withoutBrackets(
        isWithin(parentOf(weight), group) ? weight : childOf(group, weight));
    if (std::ranges::count(grids, name, &Field::name) > 0)
      return Error{"two of the deposit's grids would be named " + quote(name)};
    grids.push_back({name});
  }
  return grids;
}

} // namespace

TaskResult runCollective(const Task &task, const InputFile &input,
                         const action::Deposit &deposit) {
  std::vector<std::string> keys = deposit.mesh.position;
  appendAll(keys, deposit.weights);
  Expected<RecordGroups> groups =
      agreed(task.comm, RecordGroups::open(input, keys));
  if (!groups)
    return groups.error();
  RecordReader &reader = groups->chosen;
  Expected<BinBox> box =
      BinBox::find(reader, deposit.mesh, deposit.isPeriodic, maxDepositCells);
  Expected<std::vector<Key>> weights =
      box ? reader.findSingleKeys(deposit.weights) : box.error();
  const std::string &group = input.fields.empty() ? task.group : reader.group();
  Expected<std::vector<Field>> grids =
      weights ? nameGrids(deposit, group) : weights.error();
  if (!grids)
    return grids.error();
  // A file with no fields has no keys, and no records to read them of.
  weights->resize(deposit.weights.size());
  return publishOnly(
      task, Depositor(task, reader, deposit, *box, *weights, *grids).run());
}

} // namespace ds
