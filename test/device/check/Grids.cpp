#include "abi/MathLibrary.h"
#include "runtime/device/DeviceRun.h"
#include "runtime/jit/Outputs.h"
#include "runtime/jit/device/Agreement.h"
#include "runtime/jit/device/DeviceRows.h"
#include "runtime/support/Text.h"
#include "test/compiler/differential/Dice.h"
#include "test/compiler/support/Harness.h"
#include "test/compiler/support/Numbers.h"
#include "test/device/check/Checks.h"

#include <deque>

namespace ds::test {
namespace {

/// The grids "T", "w" and perhaps "u", which has components, on the same cells.
class RandomGrids {
public:
  explicit RandomGrids(Dice &dice) : dice(dice), dims(1 + dice.below(3)) {
    Domain set;
    for (size_t d = 0; d < dims; ++d)
      set.shape.push_back(4 + dice.below(std::array{1500, 50, 14}[dims - 1]));
    set.patches = {wholeOf(set.shape)};
    for (unsigned cuts = dice.below(4); cuts > 0; --cuts)
      cut(set.patches);
    for (Patch &patch : set.patches)
      for (Axis &axis : patch) {
        axis.ghostLo = 1 + dice.below(2);
        axis.ghostHi = 1 + dice.below(2);
      }
    using enum ScalarType;
    auto type = dice.among<ScalarType>({F64, F64, F32, F16, I16, U8, I32});
    add("T", type, set);
    add("w", F64, set);
    std::vector<Attribute> attributes;
    if (dice.percent(30)) {
      Bytes fill(sizeOf(type));
      storeNumber({3, 3}, type, fill.data());
      double scale = 0.3;
      attributes = {{"T/_FillValue", type, fill},
                    {"T/scale_factor", F64, copyBytes(&scale, sizeof(scale))}};
    }
    block.attributes = Attributes(attributes);
    if (hasVector = dice.percent(25); hasVector) {
      bool isLast = dice.percent(50);
      set.shape.insert(isLast ? set.shape.end() : set.shape.begin(), 3);
      for (Patch &patch : set.patches)
        patch.insert(isLast ? patch.end() : patch.begin(), {0, 3});
      add("u", F32, set);
    }
  }

  Dice &dice;
  const size_t dims;
  bool hasVector = false;
  BlockInput block;

private:
  void cut(std::vector<Patch> &patches) {
    Patch &patch = patches[dice.below(patches.size())], rest = patch;
    size_t d = dice.below(dims);
    if (patch[d].count < 2)
      return;
    patch[d].count = 1 + dice.below(patch[d].count - 1);
    rest[d] = {patch[d].end(), rest[d].end() - patch[d].end()};
    patches.push_back(std::move(rest));
  }

  void add(const char *name, ScalarType type, const Domain &set) {
    Bytes &cells = memory.emplace_back(set.cellsInMemory() * sizeOf(type));
    for (size_t at = 0; at < cells.size(); at += sizeOf(type)) {
      int64_t whole = dice.below(9);
      double real = dice.percent(2)
                        ? NAN
                        : double(whole) +
                              (dice.percent(80) ? dice.below(1000) / 999.0 : 0);
      storeNumber({whole, real}, type, &cells[at]);
    }
    block.add({name, type}, set,
              FieldInput::packed(cells.data(), {name, type}, set));
  }

  std::deque<Bytes> memory;
};

/// Of any function that is not inline. The interpreter lacks a GPU's roundings.
std::string randomCall(Dice &dice) {
  const MathFunction &function =
      mathFunctions()[dice.below(mathFunctions().size())];
  std::string call = std::string(function.name) + dice.among({"(", "f("}) +
                     dice.among({"input.w", "input.w / 4 - 1", "input.T * 90",
                                 "1e9 / (input.T - 2)"});
  return call + (function.arity == 2 ? ", input.w - 4)" : ")");
}

std::string randomOperator(RandomGrids &grids) {
  Dice &dice = grids.dice;
  auto neighbour = [&](const std::string &name) {
    std::string text = "neighbor(input." + name;
    for (size_t d = 0; d < grids.dims; ++d)
      text += dice.among({", -1", ", 0", ", 1"});
    return text + ")";
  };
  std::string sum = "input.T + input.cell[" +
                    std::to_string(dice.below(grids.dims)) + "] / 7.0";
  for (unsigned terms = dice.below(3); terms > 0; --terms)
    sum += " - " + neighbour(dice.among({"T", "w"}));
  if (dice.percent(60))
    sum += " + " + randomCall(dice);
  return "input { double T; double w; long cell[" + std::to_string(grids.dims) +
         "]; " + (grids.hasVector ? "float u[3]; " : "") +
         "}\noutput { double made; }\nfeature moments all;\nrecord { "
         "output.made = " +
         sum + (grids.hasVector ? " + input.u[0] * input.u[2]" : "") +
         "; observe(all, output.made); ";
}

ServiceProgram randomService(RandomGrids &grids) {
  Dice &dice = grids.dice;
  bool hasOperator = grids.hasVector || dice.percent(60),
       coarsens = dice.percent(45), hasWindow = !coarsens && dice.percent(40);
  ServiceProgram program = chainOf({});
  if (hasOperator) {
    std::string start = randomOperator(grids);
    program = chainOf({start + (!coarsens && !hasWindow && dice.percent(70)
                                    ? "if (output.made > 3) emit(); }"
                                    : "emit(); }")});
    program.keep = {{"made", "T"}};
  }
  std::vector<std::string> ranges;
  Coarsening boxes;
  for (size_t d = 0; d < grids.dims; ++d) {
    ranges.emplace_back(dice.among({":", "::2", "1:-1", "2::3"}));
    boxes.by.push_back(
        dice.among<int64_t>({Coarsening::all, Coarsening::all, 1, 2, 3, 8}));
  }
  if (dice.percent(35))
    program.slice = orThrow(Slice::parse(join(ranges)));
  for (size_t stat = 0; stat < statNames.size(); ++stat)
    if (dice.percent(40))
      boxes.statistics.push_back(Stat(stat));
  if (dice.percent(30))
    boxes.weight = hasOperator && dice.percent(30) ? "made" : "w";
  if (coarsens)
    program.reduction = {boxes};
  if (hasWindow)
    program.reduction.window = {.steps = 2, .statistics = boxes.statistics};
  return program;
}

/// The rows of a window with this output alone.
std::vector<Word> rowsOf(DirectGrid &grid) {
  if (grid.device)
    if (Expected<DeviceRows> rows = DeviceRows::allocate(grid);
        rows && orThrow(rows->add(grid)))
      return orThrow(rows->read());
  if (Status fetched = grid.fetch(); !fetched)
    throw std::runtime_error(fetched.error().message);
  Sums sums = grid.layout[0];
  std::vector<Word> rows(grid.values() * sums.words());
  grid.read([&](size_t first, std::span<const double> values) {
    for (double value : values)
      sums.add(&rows[first++ * sums.words()], value, 1);
  });
  return rows;
}

Part partOf(const Kernel &kernel, const KernelInput &input, std::string &fault,
            Tally &tally) {
  Part part = describeOutput(kernel, 0, *input.block);
  for (size_t i = 0; std::byte *column : orThrow(allocateColumns(part)))
    std::memset(column, 0xA5, part.columnBytes(i++));
  StepSchema whole = part;
  PartialWriters writers;
  fault = writeOutputs(kernel, input, {&part, 1}, &writers)[0]
              .value_or(Error())
              .message;
  if (!fault.empty() || !writers[0] || (input.device && !*input.device))
    return part;
  for (DirectGrid *grid : writers[0]->directGrids()) {
    std::vector<Word> rows = rowsOf(*grid);
    std::ranges::copy(std::as_bytes(std::span(rows)),
                      const_cast<std::byte *>(part.columns[grid->column]));
    static_cast<StepSchema &>(part) = whole;
    tally.windowsOnGpu += grid->device != nullptr;
  }
  return part;
}

} // namespace

void checkGrids(uint64_t seed, Tally &tally) {
  Dice dice(seed);
  RandomGrids grids(dice);
  ServiceProgram program = randomService(grids);
  // Little memory has the cells go through in several pieces.
  Devices devices = makeDevices(seed % 2 ? 48 << 10 : 256 << 20);
  BlockOnGpu gpu(devices, grids.block,
                 [&](size_t field) { return seed % 6 == 0 && field == 1; });
  auto kernel = build({{program}, gpu.input.layout(), hostTarget()});

  std::string hostFault, fault;
  Part expected = partOf(*kernel, {.block = &grids.block}, hostFault, tally);
  DeviceRun onGpu(*gpu.device, kernel->deviceCode());
  auto compareWith = [&](DeviceRun *device) {
    Part got =
        partOf(*kernel, {.block = &gpu.input, .device = device}, fault, tally);
    if (device && !onGpu && !onGpu.program->isBarred)
      ++tally.declined;
    else if (device && onGpu.program->isBarred)
      tally.report(seed, program,
                   onGpu.failure.value_or(Error{"the GPU has failed"}).message);
    else
      tally.report(seed, program,
                   !(hostFault + fault).empty()
                       ? "faults: " + hostFault + "; " + fault
                       : findDifference(expected, got, onGpu));
  };
  // The first is the host's path, by which the cells are copied from the GPU.
  compareWith(nullptr);
  compareWith(&onGpu);
  ++tally.grids;
  tally.gridsOnGpu += onGpu && onGpu.hasLaunched;
}

} // namespace ds::test
