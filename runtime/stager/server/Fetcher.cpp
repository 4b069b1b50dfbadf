#include "runtime/stager/server/Fetcher.h"

#include "runtime/journal/Log.h"
#include "runtime/net/FabricProbe.h"

namespace ds {

namespace {

/// Idle buffers come on top of `memory`, so they may take only this part of it.
constexpr uint64_t idleShare = 8;

Expected<BlockRef> share(Expected<Block> block) {
  if (!block)
    return block.error();
  return {std::make_shared<Block>(std::move(*block))};
}

} // namespace

FabricReader &Fetcher::readerFor(const std::string &localAddress,
                                 const std::string &provider) {
  std::unique_ptr<FabricReader> &reader = readers[{localAddress, provider}];
  if (!reader)
    reader =
        FabricReader::start(localAddress, provider, memoryBytes / idleShare);
  return *reader;
}

void Fetcher::probe(PeerId client, const message::Probe &request,
                    const std::string &localAddress,
                    std::function<void(message::ProbeReply)> done) {
  FabricReader &reader = readerFor(localAddress, request.fabricProvider);
  probed[client] = &reader;
  readProbe(reader, client, request,
            [this, done = std::move(done)](const Status &read) {
              message::ProbeReply reply{read ? "" : read.error().message};
              checker.run([reply] { return reply; }, done);
            });
}

void Fetcher::peerClosed(PeerId peer) {
  if (auto reader = probed.extract(peer))
    reader.mapped()->forget(peer);
}

Status Fetcher::addTap(PeerId tap, const message::Hello &hello,
                       const std::string &localAddress, FileDescriptor arena) {
  Source source{hello};
  if (hello.fabricProvider.empty()) {
    Expected<SharedArenaReader> reader =
        SharedArenaReader::create(std::move(arena));
    if (!reader)
      return reader.error();
    source.arena = std::move(*reader);
  } else {
    source.fabric = &readerFor(localAddress, hello.fabricProvider);
    probed.erase(tap);
  }
  sources[tap] = std::move(source);
  return {};
}

void Fetcher::tapLeft(PeerId tap) {
  if (FabricReader *fabric = std::exchange(sources.at(tap).fabric, nullptr))
    fabric->forget(tap);
  departed.insert(tap);
}

void Fetcher::forgetDeparted(const std::function<bool(PeerId)> &needed) {
  std::erase_if(departed,
                [&](PeerId tap) { return !needed(tap) && sources.erase(tap); });
}

void Fetcher::allow(PeerId tap, Allowed allowed) {
  if (FabricReader *fabric = sources.at(tap).fabric)
    fabric->allow(allowed.pull, allowed.totalBytes, allowed.isGentle);
}

void Fetcher::verify(Expected<Block> block, Done done) {
  checker.run(
      [block = std::move(block)]() mutable -> Expected<BlockRef> {
        if (!block)
          return block.error();
        if (Status intact = block->verify(); !intact)
          return intact.error();
        for (Part &part : block->parts)
          if (part.lacksChecksums)
            part.computeChecksums();
        return share(std::move(block));
      },
      std::move(done));
}

void Fetcher::pull(PeerId tap, Block block, const message::Location &location,
                   Pace pace, Done done) {
  if (const auto *logged = std::get_if<message::InLog>(&location))
    return checker.run(
        [this, logged = *logged]() {
          return share(readLoggedBlock(
              runFolder / Path(logged.fileName).filename(), logged.offset));
        },
        std::move(done));

  const auto &inMemory = std::get<message::InMemory>(location);
  Source &source = sources.at(tap);
  bool isStreamed = block.sizeBytes() > memoryBytes;
  if (source.arena) {
    for (Part &part : block.parts)
      part.isMapped = isStreamed;
    sharedBytes += block.sizeBytes();
    Status attached = source.arena->attach(block, inMemory);
    return verify(attached ? Expected<Block>(std::move(block))
                           : attached.error(),
                  std::move(done));
  }
  if (!source.fabric)
    return verify(Error{"its tap has gone"}, std::move(done));
  readBytes += block.sizeBytes();
  source.fabric->pull(
      {tap, source.hello.fabricAddress, std::move(block), inMemory.extents,
       Milliseconds(source.hello.timeoutMs),
       [this, done = std::move(done)](Expected<Block> read) {
         checker.run([read = std::move(read)] { return share(read); }, done);
       },
       pace.allowed.pull, pace.allowed.totalBytes, std::move(pace.paused),
       isStreamed ? runFolder : Path(), source.landedBytes,
       pace.allowed.isGentle});
}

} // namespace ds
