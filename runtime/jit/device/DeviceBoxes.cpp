#include "runtime/jit/device/DeviceBoxes.h"

#include "runtime/jit/device/DeviceBins.h"

#include <algorithm>

namespace ds {
namespace {

class BoxSummer {
public:
  BoxSummer(DeviceRun &run, const GridRows &plan, const DeviceValues &values,
            const DeviceValues *weights, uint64_t mostCells)
      : run(run), scope(run), plan(plan), values(values), weights(weights),
        mostCells(mostCells), rowWords(wordsOf(plan.rule.layout)),
        task{.isWeighted = weights != nullptr,
             .components = plan.grid.field.components,
             .sums = plan.sums.bits,
             .dims = std::ssize(plan.rankCells),
             .magnitudes = run.allocateZeros<abi::device::Magnitudes>(2)} {}

  /// As many layers of boxes at a time as there is room for.
  void addPatch(const Patch &cells, const Patch &boxes, Word *rows) {
    int64_t boxCells = 1;
    for (size_t d = 0; d < cells.size(); ++d) {
      task.cells[d] = cells[d].count;
      task.boxCells[d] = plan.rankCells[d];
      task.lead[d] = cells[d].offset % plan.rankCells[d];
      boxCells *= std::min(task.cells[d], task.boxCells[d]);
    }
    task.pieces = (boxCells - 1) / abi::device::pieceCells + 1;
    longest = std::max(longest, boxCells);
    int64_t layers = boxes[0].count, layerBoxes = ownedCells(boxes) / layers;
    int64_t atOnce =
        std::max<int64_t>(run.stagingBytes() / (layerBoxes * task.pieces *
                                                rowWords * sizeof(Word)),
                          1);
    auto firstCellOf = [&](int64_t layer) {
      return task.firstCell +
             std::clamp<int64_t>(layer * task.boxCells[0] - task.lead[0], 0,
                                 task.cells[0]) *
                 (ownedCells(cells) / task.cells[0]);
    };
    // So that few threads find none of their cells in a piece.
    if (values.piece)
      atOnce =
          std::clamp<int64_t>(mostCells / (layerBoxes * boxCells), 1, atOnce);
    for (int64_t layer = 0; run && layer < layers; layer += atOnce) {
      int64_t end = std::min(layer + atOnce, layers);
      task.firstBox = layer * layerBoxes;
      task.boxes = (end - layer) * layerBoxes;
      addLayers(firstCellOf(layer), firstCellOf(end),
                rows + task.firstBox * rowWords);
    }
    task.firstCell += int64_t(ownedCells(cells));
  }

  void noteRounding(const Word *rows) {
    if (longest <= abi::device::pieceCells)
      return;
    std::vector<abi::device::Magnitudes> seen = run.get(task.magnitudes, 2);
    double weight = largestOf(seen[0]), value = largestOf(seen[1]);
    Sums sums = plan.sums;
    std::vector<double> largest(rowWords, weight * value);
    for (size_t first = 0; first < rowWords; first += sums.words()) {
      if (sums.has(Sums::Weight))
        largest[first] = weight;
      if (sums.has(Sums::Spread))
        largest[first + sums.at(Sums::Spread) + 2] *= 4 * value;
    }
    run.roundings[rows] = {plan.rule.layout, uint64_t(longest),
                           std::move(largest)};
  }

private:
  void addLayers(uint64_t first, uint64_t end, Word *rows) {
    DeviceRun::Scope own(run);
    uint64_t words = task.boxes * rowWords;
    task.rows = run.allocateZeros<Word>(task.pieces * words);
    auto *placed = run.allocate<abi::device::Boxes>(1);
    for (uint64_t stop = 0; run && first < end; first = stop) {
      stop = first + std::min(mostCells, end - first);
      task.values = values.describe(first, stop);
      if (weights)
        task.weights = weights->describe(first, stop);
      run.upload(placed, std::as_bytes(std::span(&task, 1)));
      run.launch("sumBoxes", task.pieces * task.boxes * task.components, placed,
                 first, stop);
    }
    if (!run)
      return;
    run.download(std::as_writable_bytes(std::span(rows, words)), task.rows);
    std::vector<Word> later =
        run.get(task.rows + words, (task.pieces - 1) * words);
    for (size_t at = 0; at < later.size(); at += rowWords)
      mergeRow(plan.rule.layout, rows + at % words, &later[at]);
  }

  DeviceRun &run;
  const DeviceRun::Scope scope;
  const GridRows &plan;
  const DeviceValues &values, *weights;
  const uint64_t mostCells, rowWords;
  abi::device::Boxes task;
  int64_t longest = 0; ///< Of the boxes, in cells.
};

} // namespace

bool gainsFromDevice(const GridRows &plan) {
  uint64_t cells = 1;
  for (size_t d = 0; d < plan.rankCells.size(); ++d)
    cells *= std::min(plan.rankCells[d], plan.grid.shape[d]);
  return !plan.probes && cells * sizeOf(plan.grid.field.type) >
                             plan.sums.words() * sizeof(Word);
}

void sumBoxesOnDevice(DeviceRun &run, const GridRows &plan, const Domain &cells,
                      const DeviceValues &values, const DeviceValues *weights,
                      uint64_t mostCells, Word *rows) {
  BoxSummer summer(run, plan, values, weights, mostCells);
  Word *next = rows;
  for (size_t i = 0; const Patch &boxes : plan.boxesOf(cells).patches) {
    summer.addPatch(cells.patches[i++], boxes, next);
    next += ownedCells(boxes) * wordsOf(plan.rule.layout);
  }
  summer.noteRounding(rows);
}

} // namespace ds
