#include "runtime/tap/ResendQueue.h"

#include <algorithm>

namespace ds {

uint64_t ResendQueue::extend(int64_t step) {
  uint64_t ordinal = reached.nextOrdinal++;
  int64_t last = std::exchange(reached.lastStep, step);
  if (!stretches.empty() && stretches.back().firstOrdinal + 1 == ordinal)
    stretches.back().stride = step - last;
  else if (stretches.empty() || stretches.back().stride != step - last)
    stretches.push_back({ordinal, step});
  return ordinal;
}

int64_t ResendQueue::stepOf(uint64_t ordinal) const {
  const Stretch &stretch = *std::prev(
      std::ranges::upper_bound(stretches, ordinal, {}, &Stretch::firstOrdinal));
  return stretch.firstStep +
         stretch.stride * int64_t(ordinal - stretch.firstOrdinal);
}

std::optional<std::vector<message::Offer>>
ResendQueue::retrace(int64_t lastStep, const Block &model,
                     const std::vector<LoggedBlock> &logged,
                     const std::string &logName) {
  if (lastStep < stepBeforeFirst)
    return std::nullopt;
  uint64_t wanted = reached.nextOrdinal;
  while (wanted > firstOrdinal && stepOf(wanted - 1) > lastStep)
    --wanted;
  reached.beganAlone = false;
  std::vector<message::Offer> offers;
  for (uint64_t ordinal = wanted; ordinal < reached.nextOrdinal; ++ordinal) {
    Block &block =
        offers
            .emplace_back(message::Offer{.block = model,
                                         .location = message::Dropped{},
                                         .wasReleased = true})
            .block;
    block.ordinal = ordinal;
    block.step = stepOf(ordinal);
  }
  for (const auto &[block, offset] : logged)
    if (block.stream == model.stream && block.ordinal >= wanted &&
        block.ordinal < reached.nextOrdinal)
      offers[block.ordinal - wanted] = {block, message::InLog{logName, offset}};
  for (message::Offer &offer : offers)
    offer.skipped = reached.skipped;
  return offers;
}

} // namespace ds
