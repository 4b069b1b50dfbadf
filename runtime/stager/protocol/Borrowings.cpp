#include "runtime/stager/protocol/Borrowings.h"

#include <algorithm>

namespace ds {
namespace {

/// A tap's buffer also has a limit on the number of its blocks.
constexpr size_t maxBlocksPerTap = 128;

} // namespace

std::vector<Borrowings::StepId> Borrowings::add(const FinishedBlock &block) {
  Lender &lender = lenders[block.tap];
  lender.blocks.emplace_back(StepId(block.release.stream, block.step),
                             block.sizeBytes);
  lender.sizeBytes += block.sizeBytes;
  if (block.isUrgent)
    return takeAll(block.tap);
  // The tap may write two more blocks while the oldest is on its way out.
  uint64_t freeBytes = std::max(bufferBytes / 2, 2 * block.inputBytes);
  std::vector<StepId> leaving;
  while (!lender.blocks.empty() &&
         (lender.sizeBytes + freeBytes > bufferBytes ||
          lender.blocks.size() > maxBlocksPerTap)) {
    leaving.push_back(lender.blocks.front().first);
    lender.sizeBytes -= lender.blocks.front().second;
    lender.blocks.pop_front();
  }
  return leaving;
}

void Borrowings::remove(const FinishedBlock &block) {
  auto lender = lenders.find(block.tap);
  if (lender == lenders.end())
    return;
  std::pair entry(StepId(block.release.stream, block.step), block.sizeBytes);
  if (std::erase(lender->second.blocks, entry) > 0)
    lender->second.sizeBytes -= block.sizeBytes;
}

std::vector<Borrowings::StepId> Borrowings::takeAll(PeerId tap) {
  std::vector<StepId> steps;
  if (auto lender = lenders.extract(tap))
    for (auto &[step, sizeBytes] : lender.mapped().blocks)
      steps.push_back(std::move(step));
  return steps;
}

} // namespace ds
