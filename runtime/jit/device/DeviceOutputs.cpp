#include "runtime/jit/device/DeviceOutputs.h"

#include "runtime/jit/device/Agreement.h"
#include "runtime/support/Lists.h"
#include "runtime/support/Text.h"

#include <algorithm>

namespace ds {
namespace {

using Faults = std::vector<std::optional<Error>>;

/// More than a fold, and no multiple of a block's threads.
constexpr uint64_t sampleRecords = abi::foldRecords + 1001;

/// Each runs code that the others do not.
enum OutcomeBit : uint8_t { KeptNothing = 1, KeptSomething = 2, Faulted = 4 };

std::vector<uint8_t> outcomesOf(std::span<const Part> parts,
                                const Faults &faults) {
  return transformed(countTo(parts.size()), [&](size_t i) -> uint8_t {
    if (faults[i])
      return Faulted;
    return !parts[i].fields.empty() && parts[i].columnBytes(0) > 0
               ? KeptSomething | KeptNothing
               : KeptNothing;
  });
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
struct TrialRun {
  TrialRun(const Kernel &kernel, const KernelInput &input,
           std::span<const Part> models, DeviceRun &run) {
    for (const Part &model : models) {
      Part &part = parts.emplace_back(
          describeOutput(kernel, parts.size(), *input.block, model.isHeld));
      part.service = model.service;
      part.params = model.params;
      if (auto room = allocateColumns(part); !room)
        run.decline(room.error());
    }
    if (run)
      faults = writeOutputs(kernel, input, parts);
  }

  std::vector<Part> parts;
  Faults faults;
};

void compare(const TrialRun &ofHost, std::span<const Part> parts,
             const Faults &faults, DeviceRun &run) {
  auto textOf = [](const std::optional<Error> &fault) {
    return fault ? fault->message : "";
  };
  for (size_t i = 0; run && i < parts.size(); ++i) {
    std::string difference =
        textOf(ofHost.faults[i]) != textOf(faults[i]) ? "a fault"
        : faults[i]                                   ? ""
                    : findDifference(ofHost.parts[i], parts[i], run);
    if (!difference.empty())
      run.fail({"the GPU and the host differ in " + difference + ", for " +
                quote(parts[i].service.name) + "; please report this"});
  }
}

void confirm(const Kernel &kernel, KernelInput input,
             std::span<const Part> parts, const Faults &faults) {
  DeviceRun &run = *input.device;
  std::vector<uint8_t> outcomes = outcomesOf(parts, faults);
  std::vector<uint8_t> &confirmed = run.program->confirmed;
  confirmed.resize(parts.size());
  auto isCoveredWith = [&](const std::vector<uint8_t> &more) {
    return std::ranges::all_of(countTo(parts.size()), [&](size_t i) {
      return (outcomes[i] & ~(confirmed[i] | more[i])) == 0;
    });
  };
  // A lack of room is a fault that the host would not have.
  if (isCoveredWith(confirmed) ||
      (std::exchange(input.mostKept, UINT64_MAX) != UINT64_MAX &&
       std::ranges::count(outcomes, Faulted) > 0))
    return;

  const BlockInput &whole = *input.block, sample = sampleOf(whole);
  bool isShown = false;
  if (sample.ownedBytes() < whole.ownedBytes()) {
    input.block = &sample;
    TrialRun ofDevice(kernel, input, parts, run);
    input.device = nullptr;
    compare(TrialRun(kernel, input, parts, run), ofDevice.parts,
            ofDevice.faults, run);
    isShown = run && isCoveredWith(outcomesOf(ofDevice.parts, ofDevice.faults));
  }
  // What is kept may lie all in one place, which the sample has missed.
  if (!isShown) {
    input.block = &whole;
    input.device = nullptr;
    compare(TrialRun(kernel, input, parts, run), parts, faults, run);
  }
  for (size_t i = 0; run && i < parts.size(); ++i)
    confirmed[i] |= outcomes[i];
}

} // namespace

Faults writeOutputsOn(Device &device, const Kernel &kernel, KernelInput input,
                      std::span<Part> parts, PartialWriters *writers) {
  auto tell = [&](const std::string &what, const std::string &why) {
    device.warnOnce("rank " + std::to_string(input.rank) + " copies " + what +
                    " from the GPU before it is filtered, because " + why);
  };
  const DeviceCode *code = kernel.deviceCode();
  if (code && device.programOf(code->identity).isBarred)
    return writeOutputs(kernel, input, parts, writers);

  const std::vector<Part> described(parts.begin(), parts.end());
  {
    DeviceRun run(device, code);
    input.device = &run;
    Faults faults = writeOutputs(kernel, input, parts, writers);
    if (run && run.hasLaunched)
      confirm(kernel, input, parts, faults);
    // Every rank would say the same.
    if (run && !run.hostReason.empty() && input.rank == 0)
      tell("a service's input", run.hostReason);
    if (run)
      return faults;
    tell("its data", run.failure->message);
  }
  std::ranges::copy(described, parts.begin());
  input.device = nullptr;
  return writeOutputs(kernel, input, parts, writers);
}

} // namespace ds
