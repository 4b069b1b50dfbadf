#include "runtime/net/FabricProbe.h"

#include "runtime/journal/OutputFolder.h"
#include "runtime/net/Providers.h"
#include "runtime/net/Sockets.h"
#include "runtime/net/Steering.h"
#include "runtime/support/Checksum.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <future>
#include <random>

namespace ds {
namespace {

/// More than a jumbo frame, so that a link which drops full packets is found
/// out; and little, since all of a stager's taps attach at once.
constexpr uint64_t probeWords = 1280;
constexpr Milliseconds leastPatience(3000);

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
  return readProbe(*FabricReader::start(address, described.fabricProvider,
                                        /*maxIdleBytes=*/0),
                   described);
}

std::unique_ptr<FabricSource> FabricProbe::intoSource() && {
  const Part &part = block.parts[0];
  source->withdraw({part.columns[0], part.columnBytes(0)});
  return std::move(source);
}

Expected<std::string>
tryPathsInTurn(const std::function<Expected<PathTrial>(uint32_t)> &tryPath) {
  for (std::vector<std::string> failures;;) {
    Expected<PathTrial> trial = tryPath(failures.size());
    if (!trial)
      return trial.error();
    if (trial->outcome)
      return join(failures, "; ");
    failures.push_back(trial->outcome.error().message);
    if (trial->isLastChoice)
      return Error{join(failures, "; ")};
  }
}

Error cannotRead(const std::string &who, const std::string &provider,
                 const std::string &why) {
  Error error{who + " cannot read over " + quote(provider) + ": " + why};
  if (provider == "cxi")
    error.message += " (under Slurm, give the job "
                     "--network=single_node_vni,job_vni, and start the "
                     "stagers with srun)";
  return error;
}

Expected<ProvenPath> provePath(Channel &stager, const std::string &provider,
                               Milliseconds timeout) {
  std::string address = localAddress(stager.descriptor()).address;
  std::vector<std::string> candidates = providersToTry(address, provider);
  std::unique_ptr<FabricSource> source;
  auto passedOver = tryPathsInTurn([&](uint32_t n) -> Expected<PathTrial> {
    bool isLast = n + 1 == candidates.size();
    Expected<FabricProbe> probe = FabricProbe::open(address, candidates[n]);
    if (!probe)
      return PathTrial{probe.error(), isLast};
    message::Probe request = probe->request();
    request.patienceMs = timeout.count() / 2;
    auto reply = askStager<message::ProbeReply>(
        stager, request, timeout + std::chrono::seconds(1));
    if (!reply)
      return Error{"the stager did not answer: " + reply.error().message};
    if (!reply->failure.empty())
      return PathTrial{cannotRead("the stager", candidates[n], reply->failure),
                       isLast};
    source = std::move(*probe).intoSource();
    return PathTrial();
  });
  if (!passedOver)
    return passedOver.error();
  return ProvenPath{std::move(source), std::move(*passedOver)};
}

void readProbe(FabricReader &reader, uint64_t peer, const message::Probe &probe,
               std::function<void(Status)> done) {
  reader.pull(
      {peer,
       probe.fabricAddress,
       describeProbe(probe.checksum),
       {probe.extent},
       std::max(leastPatience, Milliseconds(probe.patienceMs)),
       [&reader, peer, done = std::move(done)](const Expected<Block> &read) {
         if (!read)
           reader.forget(peer);
         done(read ? Status() : read.error());
       }});
}

Status readProbe(FabricReader &reader, const message::Probe &probe) {
  // The reader's thread may still be in set_value() when this one wakes.
  auto outcome = std::make_shared<std::promise<Status>>();
  std::future<Status> result = outcome->get_future();
  readProbe(reader, 0, probe,
            [outcome](Status read) { outcome->set_value(std::move(read)); });
  return result.get();
}

message::Probe probeOf(const message::Outbox &outbox) {
  return {outbox.fabricProvider, outbox.fabricAddress,
          outbox.location.extents.at(0),
          checksum(Bytes(probeWords * sizeof(uint64_t))), /*patienceMs=*/5000};
}

} // namespace ds
