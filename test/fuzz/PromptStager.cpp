#include "test/fuzz/PromptStager.h"

#include "runtime/store/write/FileAttributes.h"

namespace ds::fuzz {

PromptStager::PromptStager(note::RunBegan configured)
    : protocol(std::move(configured),
               PullScheduler({.schedule = {{PolicyConfig::Phase},
                                           {PolicyConfig::Ordered, 0, "time"}},
                              .patience = Milliseconds(20)}),
               {.memoryBytes = 1000,
                .timeout = Milliseconds(50),
                .rankTimeout = Milliseconds(100)},
               *this) {}

void PromptStager::receive(int32_t rank, message::Message &incoming) {
  PeerId tap = rank + 1;
  if (!gone.contains(tap))
    std::visit([&](auto &held) { this->handle(tap, held); }, incoming);
  now += Milliseconds(10);
  do {
    for (const auto &answer : std::exchange(work, {}))
      answer();
    protocol.advance(now);
    if (std::optional<KernelManager::Job> job = kernels.nextJob(now))
      kernels.compiled(*job, {}, now);
  } while (!work.empty());
}

void PromptStager::handle(PeerId tap, message::Open &open) {
  protocol.open(tap, int32_t(tap - 1), 2, open);
}

void PromptStager::handle(PeerId tap, message::WantKernel &request) {
  kernels.subscribe(tap, {}, request);
}

void PromptStager::handle(PeerId tap, message::Offer &offer) {
  if (!schemas[tap].restore(offer))
    return disconnect(tap);
  kernels.observe(tap, offer.block);
  protocol.offer(tap, std::move(offer));
}

void PromptStager::handle(PeerId, Reconfiguration &reconfiguration) {
  if (ServiceRef service = protocol.findService(reconfiguration.service))
    protocol.request(service->input, {.reconfiguration = reconfiguration,
                                      .canBeUndone = true,
                                      .done = [](const message::Verdict &) {}});
}

void PromptStager::tell(uint32_t, stager_group::Message outgoing) {
  work.emplace_back(
      [this, outgoing = std::move(outgoing)] { protocol.hear(outgoing); });
}

void PromptStager::disconnect(PeerId tap) {
  if (gone.insert(tap).second)
    work.emplace_back([=, this] {
      protocol.tapLeft(tap, /*saidGoodbye=*/false);
      kernels.unsubscribe(tap);
    });
}

void PromptStager::apply(BlockRef block, std::vector<OwedService> owed,
                         Then<Block> then) {
  Block done = *block;
  for (const OwedService &each : owed) {
    if (const Part *head = block->headOf(*each.service))
      (void)each.service->tail(head->headOperators);
    done.parts.push_back({.service = each.service->key, .params = each.params});
  }
  work.emplace_back([=] { then(done); });
}

void PromptStager::outline(ServiceStep own, bool,
                           Then<Expected<std::vector<Outline>>> then) {
  work.emplace_back([then, fields = own.assembleFields(RankAttributes(own))] {
    then(fields ? Expected(std::vector<Outline>()) : fields.error());
  });
}

} // namespace ds::fuzz
