#include "runtime/stager/server/Outboxes.h"

#include "runtime/net/Providers.h"
#include "runtime/stager/server/HeldBlocks.h"
#include "runtime/support/Checksum.h"

namespace ds {

Outboxes::Opened Outboxes::open(PeerId reader,
                                const message::WantOutbox &wanted,
                                const std::string &localAddress) {
  close(reader);
  Expected<SharedArena> arena = SharedArena::create();
  Expected<SharedArena::Range> range =
      arena ? arena->allocate(message::outboxSlots * message::outboxSlotBytes)
            : arena.error();
  if (!range)
    return {{range.error().message}};
  Outbox outbox{std::make_shared<SharedArena>(std::move(*arena)), *range};
  Opened opened{{.location = {range->offset, range->sizeBytes, {{}}}}};
  if (wanted.isSameHost && config.transport != Transport::Fabric)
    opened.toAttach = outbox.arena;
  else if (Status open =
               expose(outbox, localAddress, wanted.attempt, opened.answer);
           !open)
    return {{open.error().message, opened.answer.isLastChoice}};
  outboxes[reader] = std::move(outbox);
  return opened;
}

Status Outboxes::expose(Outbox &outbox, const std::string &localAddress,
                        uint32_t attempt, message::Outbox &answer) {
  std::vector<std::string> providers =
      providersToTry(localAddress, config.provider);
  answer.isLastChoice = attempt >= providers.size() - 1;
  std::pair way(localAddress,
                answer.isLastChoice ? providers.back() : providers[attempt]);
  if (!sources.contains(way)) {
    auto source = FabricSource::open(way.first, way.second);
    if (!source)
      return source.error();
    sources[way] = std::move(*source);
  }
  outbox.fabric = sources.at(way).get();
  Block whole = message::describeOutbox();
  placeColumns(whole.parts[0], outbox.range.memory);
  Expected<std::vector<message::Extent>> extents = outbox.fabric->expose(whole);
  if (!extents)
    return extents.error();
  answer.fabricProvider = outbox.fabric->provider();
  answer.fabricAddress = outbox.fabric->name();
  answer.location.extents = std::move(*extents);
  return {};
}

message::Cells Outboxes::fill(PeerId reader, std::span<const BlockRef> blocks,
                              const message::WantCells &wanted) {
  if (!outboxes.contains(reader) || wanted.slot >= message::outboxSlots)
    return {};
  const Outbox &outbox = outboxes.at(reader);
  std::span slot(outbox.range.memory.get() +
                     wanted.slot * message::outboxSlotBytes,
                 message::outboxSlotBytes);
  std::optional<uint64_t> sizeBytes = packCells(blocks, wanted, slot);
  if (!sizeBytes)
    return {};
  return {true, outbox.fabric ? checksum(slot.first(*sizeBytes)) : 0};
}

void Outboxes::close(PeerId reader) {
  if (auto gone = outboxes.extract(reader); gone && gone.mapped().fabric)
    gone.mapped().fabric->withdraw(gone.mapped().range.bytes());
}

} // namespace ds
