#include "runtime/device/DeviceRun.h"
#include "test/compiler/differential/Binnings.h"
#include "test/compiler/differential/Cases.h"
#include "test/compiler/differential/Compare.h"
#include "test/device/check/Checks.h"

#include "llvm/ADT/APInt.h"

#include <algorithm>

namespace ds::test {
namespace {

/// Rounded once. Every finite double is a whole multiple of 2^-1074.
double exactSum(const std::vector<double> &terms) {
  constexpr int bits = 2200, leastExponent = -1074, digits = 53;
  llvm::APInt total(bits, 0);
  double special = 0;
  for (double term : terms) {
    if (!std::isfinite(term)) {
      special += term;
      continue;
    }
    int exponent = 0;
    auto whole = int64_t(std::ldexp(std::frexp(term, &exponent), digits));
    total += llvm::APInt(bits, whole, true)
                 .shl(exponent - leastExponent)
                 .ashr(digits);
  }
  // The lowest bit stands for all that is cut off.
  llvm::APInt size = total.abs();
  unsigned cut = std::max(size.getActiveBits(), 64U) - 64;
  uint64_t head = size.lshr(cut).getZExtValue() | (cut > size.countr_zero());
  double sum = std::ldexp(double(head), int(cut) + leastExponent);
  return special != 0 ? special : total.isNegative() ? -sum : sum;
}

/// Deviations are measured from the origin that the GPU has chosen.
bool areSummedExactly(Sums sums, std::span<const Term> terms, size_t value,
                      const Word *got) {
  auto isSumOf = [&](size_t word, auto termOf) {
    std::vector<double> all;
    for (const Term &term : terms)
      if (!std::isnan(term.values[value]))
        all.push_back(termOf(term.values[value], term.weight));
    return same(exactSum(all), realIn(got[word]));
  };
  size_t spread = sums.at(Sums::Spread);
  auto deviation = [&](double x) { return x - realIn(~got[spread]); };
  return (!sums.has(Sums::Weight) ||
          isSumOf(0, [](double, double w) { return w; })) &&
         (!sums.has(Sums::Total) ||
          isSumOf(sums.at(Sums::Total),
                  [](double x, double w) { return x * w; })) &&
         (!sums.has(Sums::Spread) ||
          (isSumOf(spread + 1,
                   [&](double x, double w) { return deviation(x) * w; }) &&
           isSumOf(spread + 2,
                   [&](double x, double w) {
                     return deviation(x) * w * deviation(x);
                   }))) &&
         areSummedInOrder({uint8_t(sums.bits & (Sums::Least | Sums::Most))},
                          terms, value, got + sums.at(Sums::Least));
}

} // namespace

void checkRecords(uint64_t seed, Tally &tally) {
  const Case test = generateCase(seed, /*forGpu=*/true);
  std::vector<BoundService> bound;
  std::vector<ParamSet> params;
  for (const ServiceProgram &service : test.services) {
    bound.push_back(orThrow(bindService(service, test.blocks[0].layout)));
    params.push_back(bound.back().initialParams());
  }
  std::optional<RandomBinning> binning;
  if (seed % 3 == 0 && !bound[0].stored.empty())
    binning.emplace(seed, test.services[0], bound[0].stored);
  // Little memory has the output cross in several pieces.
  Devices devices = makeDevices(seed % 3 == 1 ? 192 << 10 : 256 << 20);
  std::shared_ptr<const Kernel> kernel, binner;
  tally.programs += test.services.size();

  for (const Block &block : test.blocks) {
    if (block.count == 0)
      continue;
    BlockOnGpu gpu(devices, block.asInput(),
                   [&](size_t field) { return seed % 6 == 2 && field == 1; });
    if (!kernel) {
      Bytes image = compile({test.services, gpu.input.layout(), hostTarget()});
      kernel = orThrow(Kernel::load(image));
      for (Image opened = orThrow(openImage(image));
           const Sweep &sweep : opened.sweeps)
        tally.onGpu +=
            sweep.device->hostReason.empty() ? sweep.sinks.size() : 0;
      if (binning)
        binner = build({{binning->program}, gpu.input.layout(), hostTarget()});
    }
    DeviceRun onGpu(*gpu.device, kernel->deviceCode());
    KernelInput input = block.placed(gpu.input);
    input.device = &onGpu;
    std::vector<Outcome> got = run(*kernel, input, params);
    // Declining is no mistake.
    if (!onGpu && !onGpu.program->isBarred) {
      ++tally.declined;
      input.device = nullptr;
      got = run(*kernel, input, params);
    }
    for (size_t s = 0; s < bound.size(); ++s) {
      Interpreted expected = interpret(bound[s], params[s], block);
      tally.report(seed, test.services[s], compare(expected, got[s]));
      tally.faults += expected.fault ? 1 : 0;
      tally.kept += expected.kept;
      if (!binning || s > 0 || expected.fault)
        continue;
      DeviceRun binned(*gpu.device, binner->deviceCode());
      input.device = &binned;
      std::string difference = binning->compare(*binner, input, params[s],
                                                expected, areSummedExactly);
      if (!binned && !binned.program->isBarred)
        ++tally.declined;
      else if (binned.roundings.empty())
        difference = binning->compare(*binner, input, params[s], expected,
                                      areSummedInOrder);
      else
        tally.binned += expected.kept;
      if (binned || binned.program->isBarred)
        tally.report(seed, binning->program, difference);
    }
  }
}

} // namespace ds::test
