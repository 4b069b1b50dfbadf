#include "runtime/read/CellFetcher.h"

#include "runtime/net/FabricProbe.h"
#include "runtime/net/Sockets.h"
#include "runtime/net/Steering.h"
#include "runtime/store/Holes.h"
#include "runtime/store/Tiling.h"
#include "runtime/support/Checksum.h"
#include "runtime/support/LineHash.h"
#include "runtime/support/Text.h"
#include "runtime/support/Warnings.h"

#include <algorithm>
#include <list>

namespace ds::reading {

using message::outboxSlotBytes;
using message::outboxSlots;

std::map<uint32_t, std::vector<CellFetcher::Load>>
CellFetcher::divide(const message::Described &holders, const StoredField &field,
                    const Patch &box) {
  std::map<uint32_t, std::vector<Load>> byStager;
  uint64_t cellBytes = field.field.recordBytes();
  for (const auto &[rank, patch] : field.patches) {
    std::optional<Patch> shared = intersect(patch, box);
    if (!shared)
      continue;
    std::vector<Load> &loads = byStager[holders.stagers.at(
        std::ranges::upper_bound(holders.firstRanks, rank) -
        holders.firstRanks.begin() - 1)];
    Tiling pieces =
        Tiling::inRuns(shapeOf(*shared), outboxSlotBytes / cellBytes);
    for (uint64_t number = 0; number < pieces.count(); ++number) {
      Patch piece = pieces.tile(number);
      for (size_t d = 0; d < piece.size(); ++d)
        piece[d].offset += (*shared)[d].offset;
      uint64_t sizeBytes = ownedCells(piece) * cellBytes;
      if (loads.empty() || loads.back().sizeBytes + sizeBytes > outboxSlotBytes)
        loads.emplace_back();
      loads.back().sizeBytes += sizeBytes;
      loads.back().places.push_back(piece);
      if (field.kind != FieldKind::Grid)
        piece[0].offset -= patch[0].offset;
      loads.back().boxes.push_back({rank, std::move(piece)});
    }
  }
  return byStager;
}

std::future<Expected<Block>>
CellFetcher::Source::pull(uint32_t slot, uint64_t sizeBytes, uint64_t checksum,
                          Milliseconds patience) const {
  auto landed = std::make_shared<std::promise<Expected<Block>>>();
  std::future<Expected<Block>> result = landed->get_future();
  message::Extent extent = outbox.location.extents[0];
  extent.address += slot * outboxSlotBytes;
  fabric->pull({0,
                outbox.fabricAddress,
                message::describeOutbox(sizeBytes, checksum),
                {extent},
                patience,
                [landed](Expected<Block> block) {
                  landed->set_value(std::move(block));
                }});
  return result;
}

Status CellFetcher::Source::attach() {
  if (!outbox.failure.empty() || outbox.location.extents.size() != 1)
    return Error{"the stager cannot lend its memory: " + outbox.failure};
  if (outbox.fabricProvider.empty()) {
    shared = message::describeOutbox();
    auto arena = SharedArenaReader::create(channel.takeAttached());
    return arena ? arena->attach(shared, outbox.location) : arena.error();
  }
  fabric = FabricReader::start(
      localAddress(channel.descriptor()).address, outbox.fabricProvider,
      /*maxIdleBytes=*/2 * outboxSlots * outboxSlotBytes);
  Status read = readProbe(*fabric, probeOf(outbox));
  return read ? read
              : cannotRead("it", outbox.fabricProvider, read.error().message);
}

Expected<CellFetcher::Source *> CellFetcher::sourceOf(uint32_t stager) {
  // A forked child has neither the sockets nor the threads to close these with.
  if (std::exchange(owner, getpid()) != getpid()) {
    static auto &inherited = *new std::list<decltype(sources)>;
    inherited.push_back(std::exchange(sources, {}));
  }
  if (sources.contains(stager))
    return &sources.at(stager);
  Expected<StagerConnection> connection = connectTo(
      contact, contact.stagers.at(stager), Clock::now() + longestSilence);
  if (!connection)
    return connection.error();
  Source source{std::move(connection->channel)};
  auto passedOver = tryPathsInTurn([&](uint32_t n) -> Expected<PathTrial> {
    auto outbox = askStager<message::Outbox>(
        source.channel, message::WantOutbox{connection->sameHost, n},
        longestSilence);
    if (!outbox)
      return outbox.error();
    source.outbox = std::move(*outbox);
    return PathTrial{source.attach(), source.outbox.isLastChoice};
  });
  if (!passedOver)
    return passedOver.error();
  if (!passedOver->empty() && !std::exchange(hasWarned, true))
    warn("a reader falls back to libfabric's provider " +
         quote(source.outbox.fabricProvider) + ", since " + *passedOver);
  return &sources.emplace(stager, std::move(source)).first->second;
}

/// The stager fills the next slots while this one is emptied.
Status CellFetcher::carry(Source &source, message::WantCells request,
                          std::span<const Load> loads, const Unpack &unpack) {
  std::deque<std::future<Expected<Block>>> pulls;
  for (size_t asked = 0, filled = 0, next = 0; next < loads.size(); ++next) {
    for (; asked < std::min(loads.size(), next + outboxSlots); ++asked) {
      request.boxes = loads[asked].boxes;
      request.slot = asked % outboxSlots;
      source.channel.send(message::encodeMessage(request));
    }
    for (; filled < std::min(asked, next + (source.fabric ? 2 : 1)); ++filled) {
      auto cells = awaitAnswer<message::Cells>(source.channel, longestSilence);
      if (!cells)
        return cells.error();
      if (!cells->areThere)
        return Error{"the stager no longer has it"};
      if (source.fabric)
        pulls.push_back(source.pull(filled % outboxSlots,
                                    loads[filled].sizeBytes, cells->checksum,
                                    longestSilence));
    }
    if (!source.fabric) {
      unpack(loads[next], source.shared.parts[0].columns[0] +
                              next % outboxSlots * outboxSlotBytes);
      continue;
    }
    Expected<Block> landed = pulls.front().get();
    pulls.pop_front();
    if (!landed)
      return landed.error();
    unpack(loads[next], landed->parts[0].columns[0]);
  }
  return {};
}

Status CellFetcher::fetch(const message::OpenHeld &step,
                          const message::Described &holders,
                          const StoredField &field, const Patch &box,
                          std::byte *to) {
  uint64_t cellBytes = field.field.recordBytes();
  if (field.hasHoles())
    fillWithHoles(field, {to, ownedCells(box) * cellBytes});
  constexpr uint64_t cachedBytes = 8 << 20;
  bool streams = ownedCells(box) * cellBytes > cachedBytes;
  auto unpack = [&](const Load &load, const std::byte *cells) {
    for (const Patch &place : load.places) {
      ByteSpan piece(cells, ownedCells(place) * cellBytes);
      if (streams && isRunIn(box, place))
        copyWithChecksum(piece, to + placeIn(box, place) * cellBytes, streams);
      else
        copyBox(place, cellBytes, place, cells, box, to);
      cells += piece.size();
    }
    simd::fenceStreams();
  };
  for (const auto &[stager, loads] : divide(holders, field, box)) {
    Expected<Source *> source = sourceOf(stager);
    Status carried =
        source ? carry(**source, {step.service, step.step, field.field.name},
                       loads, unpack)
               : source.error();
    if (!carried) {
      // Answers may still be on their way.
      sources.erase(stager);
      return carried;
    }
  }
  return {};
}

} // namespace ds::reading
