#include "runtime/jit/device/DeviceFeatures.h"

#include "abi/FoldedFeature.h"

#include <algorithm>
#include <cstring>

namespace ds {

DeviceFeatures::DeviceFeatures(DeviceRun &run, Invocation &invocation,
                               const DeviceSweep &plan, uint64_t folds)
    : run(run), plan(plan), folds(folds) {
  const std::vector<ServiceImage> &services = invocation.code.image().services;
  for (size_t s = 0; s < services.size(); ++s)
    for (size_t i = 0; i < services[s].features.size(); ++i)
      features.emplace_back(&services[s].features[i],
                            &invocation.accumulatorsOf(s)[i]);
  addresses.resize(2 * features.size());
  auto putRange = [&](std::byte *to, uint32_t slot) {
    run.upload(to, {features[slot].second->data(), sizeof(abi::Range)});
  };
  for (uint32_t slot : plan.counted) {
    addresses[slot] = run.allocateZeros<std::byte>(
        abi::accumulatorBytes(*features[slot].first));
    putRange(addresses[slot], slot);
  }
  for (uint32_t slot : plan.folded) {
    Feature part = abi::foldedPart(*features[slot].first);
    Accumulator empty(part);
    if (!hasMemory(empty))
      return;
    uint64_t sizeBytes = abi::accumulatorBytes(part),
             words = sizeBytes / sizeof(Word);
    std::byte *all = addresses[features.size() + slot] =
        run.allocate<std::byte>(folds * sizeBytes);
    run.upload(all, {empty.data(), sizeBytes});
    putRange(all, slot);
    if (folds > 1)
      run.launch("repeatWords", folds * words, all, words, folds * words);
  }
}

bool DeviceFeatures::hasMemory(const Accumulator &accumulator) const {
  if (!accumulator.data())
    run.decline({"the host has no memory for its features"});
  return bool(run);
}

void DeviceFeatures::collect() {
  for (uint32_t slot : plan.folded)
    collectFolds(slot);
  for (uint32_t slot : plan.counted)
    collectCounts(slot);
}

void DeviceFeatures::collectFolds(uint32_t slot) {
  Feature part = abi::foldedPart(*features[slot].first);
  Accumulator fold(part);
  uint64_t sizeBytes = abi::accumulatorBytes(part);
  Bytes all = run.get(addresses[features.size() + slot], folds * sizeBytes);
  for (uint64_t i = 0; i < folds && hasMemory(fold); ++i) {
    std::memcpy(fold.data(), &all[i * sizeBytes], sizeBytes);
    features[slot].second->foldFrom(fold);
  }
}

void DeviceFeatures::collectCounts(uint32_t slot) {
  const Feature &feature = *features[slot].first;
  Accumulator counts(feature);
  if (!hasMemory(counts))
    return;
  auto fetch = [&](uint64_t offset, uint64_t sizeBytes) {
    run.download({counts.data() + offset, sizeBytes}, addresses[slot] + offset);
  };
  abi::ElementLayout layout(feature.kind, feature.bins, false);
  bool isSketch = feature.kind == FeatureKind::Quantiles;
  if (!isSketch)
    fetch(0, abi::accumulatorBytes(feature));
  // Of a sketch, only the groups of bins that it has flagged.
  for (size_t i = 0; isSketch && i < feature.elements.size(); ++i) {
    uint64_t element = sizeof(abi::Range) + i * layout.sizeBytes,
             groupBytes = abi::sketchGroupBins * layout.binBytes;
    std::span flags(counts.data() + element + layout.flagsOffset,
                    layout.binsOffset - layout.flagsOffset);
    fetch(element + layout.flagsOffset, flags.size());
    run.wait();
    for (auto first = flags.begin(), end = first;
         (first = std::find(end, flags.end(), std::byte{1})) != flags.end();) {
      end = std::find(first, flags.end(), std::byte{0});
      fetch(element + layout.binsOffset + (first - flags.begin()) * groupBytes,
            (end - first) * groupBytes);
    }
  }
  run.wait();
  features[slot].second->addBins(counts);
}

} // namespace ds
