#include "runtime/stager/planner/Profile.h"

namespace ds {

Profile profileBlock(ServiceRunner &runner, const Block &block,
                     const std::vector<OwedService> &services) {
  Profile profile;
  const BlockInput input(*block.raw(), block.attributes);
  auto bytes = double(input.sizeBytes());
  for (const OwedService &owed : services) {
    const Service &service = *owed.service;
    std::optional<ServiceRunner::Trial> whole;
    if (bytes > 0 && !service.storesWhole())
      whole = runner.tryOut(block, input, owed);
    if (!whole)
      continue;
    double seconds = whole->processorSeconds / bytes;
    double kept = double(whole->output.sizeBytes()) / bytes;
    whole.reset();

    std::vector<PlaceCost> &options = profile[service.key];
    options.push_back({{Placement::Stager}, 0, seconds});
    for (const OperatorSource &source : service.program.operators) {
      Expected<uint32_t> length = service.headLength(source.name);
      if (!length || !hasOneRecordSet(input.layout(), service.program.group))
        continue;
      auto head =
          runner.tryOut(block, input, owed.narrowedTo(service.head(*length)));
      auto tail =
          head
              ? runner.tryOut(block, BlockInput(head->output, block.attributes),
                              owed.narrowedTo(service.tail(*length)))
              : std::nullopt;
      if (tail)
        options.push_back({{Placement::Split, source.name},
                           head->processorSeconds / bytes,
                           tail->processorSeconds / bytes,
                           double(head->output.sizeBytes()) / bytes});
    }
    options.push_back({{Placement::Tap}, seconds, 0, kept});
  }
  return profile;
}

} // namespace ds
