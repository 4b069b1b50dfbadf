#include "runtime/net/FabricProbe.h"

#include "runtime/journal/OutputFolder.h"

#include <algorithm>
#include <future>
#include <random>

namespace ds {
namespace {

/// Many packets' worth, so that a link which drops full ones is found out.
constexpr uint64_t probeWords = 32 << 10;
constexpr Milliseconds probePatience(3000);

Block describeProbe(uint64_t checksum) {
  Part part{StepSchema::ofRecords({{"probe", ScalarType::U64}}, probeWords)};
  part.checksums = {checksum};
  return {.parts = {part}};
}

} // namespace

Expected<FabricProbe> FabricProbe::open(const std::string &address,
                                        const std::string &provider) {
  FabricProbe probe;
  probe.block = describeProbe(0);
  Part &part = probe.block.parts[0];
  Expected<std::vector<std::byte *>> columns = allocateColumns(part);
  if (!columns)
    return columns.error();
  std::generate_n(reinterpret_cast<uint64_t *>(columns->front()), probeWords,
                  std::mt19937_64(randomNumber()));
  part.computeChecksums();

  auto source = FabricSource::open(address, provider);
  auto extents = source ? (*source)->expose(probe.block) : source.error();
  if (!extents)
    return extents.error();
  probe.source = std::move(*source);
  probe.described = {probe.source->provider(), probe.source->name(),
                     extents->front(), part.checksums[0]};
  return probe;
}

Status FabricProbe::readFrom(const std::string &address) const {
  std::promise<Status> outcome;
  std::unique_ptr<FabricReader> reader = FabricReader::start(
      address, described.fabricProvider, /*maxIdleBytes=*/0);
  readProbe(*reader, 0, described,
            [&](Status read) { outcome.set_value(std::move(read)); });
  return outcome.get_future().get();
}

void readProbe(FabricReader &reader, uint64_t peer, const message::Probe &probe,
               std::function<void(Status)> done) {
  reader.pull(
      {peer,
       probe.fabricAddress,
       describeProbe(probe.checksum),
       {probe.extent},
       probePatience,
       [&reader, peer, done = std::move(done)](const Expected<Block> &read) {
         reader.forget(peer);
         done(read ? Status() : read.error());
       }});
}

} // namespace ds
