#include "runtime/jit/device/DeviceOutputs.h"

#include "runtime/jit/device/Agreement.h"
#include "runtime/jit/device/DeviceRows.h"
#include "runtime/reduce/Bins.h"
#include "runtime/support/Text.h"

#include <algorithm>

namespace ds {
namespace {

using Faults = std::vector<std::optional<Error>>;

/// More than a fold, and no multiple of a block's threads.
constexpr uint64_t sampleRecords = abi::foldRecords + 1001;

bool fillsBins(const Reduction &reduction, const Part &part) {
  int64_t slots = Bins(reduction).slots;
  return std::ranges::any_of(
      std::span(reinterpret_cast<const int64_t *>(part.columns[0]),
                part.setOf(0).ownedCells()),
      [&](int64_t key) {
        return slots == 1 ||
               (key % slots + slots) % slots >= Bins::FirstBinSlot;
      });
}

/// What writeOutputs() has made of some block.
struct Outputs {
  std::vector<DirectGrid *> directGrids(size_t service) const {
    return writers[service] && !faults[service]
               ? writers[service]->directGrids()
               : std::vector<DirectGrid *>();
  }
  bool leavesWorkToDevice() const {
    for (size_t s = 0; s < parts.size(); ++s)
      if (std::ranges::any_of(directGrids(s), &DirectGrid::device))
        return true;
    return false;
  }

  std::span<Part> parts;
  Faults faults;
  PartialWriters writers;
};

/// Of the values that a window gets by the GPU's work.
uint32_t greatestKind(const DirectGrid &grid, DeviceRun &run) {
  if (grid.device)
    return DeviceRows::greatestKind(run, grid);
  uint32_t greatest = abi::device::Missing;
  if (grid.isMade())
    for (double value : grid.readAll())
      greatest = std::max<uint32_t>(greatest, abi::device::kindOf(value));
  return greatest;
}

/// What the run shows to have happened. Each takes code that the others do not.
std::set<std::string> outcomesOf(const Kernel &kernel, const Outputs &made,
                                 DeviceRun &run) {
  std::set<std::string> outcomes;
  const Faults &faults = made.faults;
  for (size_t s = 0; s < made.parts.size(); ++s) {
    const Part &part = made.parts[s];
    auto add = [&](const std::string &what) {
      outcomes.insert(std::to_string(s) + what);
    };
    add(faults[s] ? "fault" : "");
    if (faults[s])
      continue;
    for (size_t i = 0; i < part.fields.size(); ++i)
      if (std::ranges::any_of(
              std::span(part.columns[i], part.columnBytes(i)),
              [](std::byte each) { return each != std::byte{0}; }))
        add("field " + part.fields[i].name);
    if (part.partial->binned && fillsBins(kernel.projection(s).reduction, part))
      add("bins");
    for (const Feature &feature : part.features)
      if (std::ranges::any_of(feature.elements, [](const Summary &each) {
            return each.moments.count != 0 || !each.keys.empty();
          }))
        add("feature " + feature.op + "." + feature.name);
    for (const DirectGrid *grid : made.directGrids(s)) {
      auto outcome = [&](uint32_t kind) {
        return std::to_string(s) + (grid->device ? "window " : "cells ") +
               std::to_string(grid->column) + " " + std::to_string(kind);
      };
      // Looking takes a pass over the cells.
      if (!run.program->confirmed.contains(outcome(abi::device::NotZero)))
        for (uint32_t kind = greatestKind(*grid, run); kind > 0; --kind)
          outcomes.insert(outcome(kind));
    }
  }
  return outcomes;
}

/// The rest of a patch becomes ghosts, so that its memory is the same.
Domain firstOf(Domain set) {
  uint64_t left = sampleRecords;
  size_t taken = 0;
  for (; taken < set.patches.size() && left > 0; ++taken) {
    Patch &patch = set.patches[taken];
    for (Axis &axis : patch) {
      auto layers = int64_t((left - 1) / (ownedCells(patch) / axis.count) + 1);
      int64_t spare = std::max<int64_t>(axis.count - layers, 0);
      axis.count -= spare;
      axis.ghostHi += set.isGrid() ? spare : 0;
      if (axis.count > 1)
        break;
    }
    left -= std::min(left, ownedCells(patch));
  }
  set.patches.resize(taken);
  return set;
}

BlockInput sampleOf(const BlockInput &block) {
  BlockInput sample;
  sample.attributes = block.attributes;
  for (size_t i = 0; i < block.fields.size(); ++i)
    sample.add(block.fields[i], firstOf(block.setOf(i)), block.inputs[i]);
  return sample;
}

/// The parts of some block, in memory of their own.
struct TrialRun : Outputs {
  TrialRun(const Kernel &kernel, const KernelInput &input,
           std::span<const Part> models, DeviceRun &run) {
    for (const Part &model : models) {
      Part &part = own.emplace_back(describeOutput(
          kernel, own.size(), *input.block, model.isHeld, input.roomBytes));
      part.service = model.service;
      part.params = model.params;
      if (auto room = allocateColumns(part); !room)
        run.decline(room.error());
    }
    parts = own;
    if (run)
      faults = writeOutputs(kernel, input, parts, &writers);
  }

  std::vector<Part> own;
};

std::string findDifference(const Outputs &ofHost, const Outputs &ofDevice,
                           size_t service, DeviceRun &run) {
  auto faultOf = [&](const Outputs &made) {
    return made.faults[service].value_or(Error()).message;
  };
  if (ofHost.faults[service] || ofDevice.faults[service])
    return faultOf(ofHost) != faultOf(ofDevice) ? "a fault" : "";
  std::string difference =
      findDifference(ofHost.parts[service], ofDevice.parts[service], run);
  std::vector<DirectGrid *> expected = ofHost.directGrids(service),
                            grids = ofDevice.directGrids(service);
  for (size_t i = 0; difference.empty() && i < grids.size(); ++i)
    difference = findDifference(*expected[i], *grids[i], run);
  return difference;
}

void compare(const Outputs &ofHost, const Outputs &ofDevice, DeviceRun &run) {
  for (size_t i = 0; run && i < ofHost.parts.size(); ++i)
    if (std::string difference = findDifference(ofHost, ofDevice, i, run);
        run && !difference.empty())
      run.fail({"the GPU and the host differ in " + difference + ", for " +
                quote(ofHost.parts[i].service.name) + "; please report this"});
}

void confirm(const Kernel &kernel, KernelInput input, const Outputs &made) {
  DeviceRun &run = *input.device;
  std::set<std::string> &confirmed = run.program->confirmed;
  const std::set<std::string> outcomes = outcomesOf(kernel, made, run);
  if (std::ranges::includes(confirmed, outcomes))
    return;

  const BlockInput &whole = *input.block, sample = sampleOf(whole);
  if (sample.ownedBytes() < whole.ownedBytes()) {
    input.block = &sample;
    size_t borrowings = run.device.borrowings();
    TrialRun ofDevice(kernel, input, made.parts, run);
    input.device = nullptr;
    compare(TrialRun(kernel, input, made.parts, run), ofDevice, run);
    if (run)
      confirmed.merge(outcomesOf(kernel, ofDevice, run));
    run.wait();
    run.device.endBorrowings(borrowings);
  }
  // What is kept may lie all in one place, which the sample has missed.
  if (!std::ranges::includes(confirmed, outcomes)) {
    input.block = &whole;
    input.device = nullptr;
    compare(TrialRun(kernel, input, made.parts, run), made, run);
  }
  if (run)
    confirmed.insert(outcomes.begin(), outcomes.end());
}

} // namespace

Faults writeOutputsOn(Device &device, const Kernel &kernel, KernelInput input,
                      std::span<Part> parts, PartialWriters &writers) {
  const DeviceCode *code = kernel.deviceCode();
  if (code && device.programOf(code->identity).isBarred)
    return writeOutputs(kernel, input, parts, &writers);

  const std::vector<Part> described(parts.begin(), parts.end());
  {
    DeviceRun run(device, code);
    input.device = &run;
    Outputs made{parts};
    made.faults = writeOutputs(kernel, input, parts, &made.writers);
    run.wait();
    if (run && run.windowReason)
      device.warnOfCopies(input.rank, Device::Copied::WindowCells,
                          run.windowReason->message);
    if (run && (run.hasLaunched || made.leavesWorkToDevice()))
      confirm(kernel, input, made);
    // Every rank would say the same.
    if (run && !run.hostReason.empty() && input.rank == 0)
      device.warnOfCopies(input.rank, Device::Copied::ServiceInput,
                          run.hostReason);
    if (run) {
      writers = std::move(made.writers);
      return made.faults;
    }
    device.warnOfCopies(input.rank, Device::Copied::Data, run.failure->message);
  }
  std::ranges::copy(described, parts.begin());
  input.device = nullptr;
  return writeOutputs(kernel, input, parts, &writers);
}

} // namespace ds
