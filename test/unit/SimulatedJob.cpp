#include "test/unit/SimulatedJob.h"

#include <algorithm>
#include <cstring>
#include <gtest/gtest.h>

namespace ds::test {
namespace {

constexpr const char *streamName = "s";
constexpr Milliseconds timeout(10'000);
constexpr PeerId pushClient = 1000;

Service makeService(const std::string &name, Placement place, uint32_t lag,
                    int64_t param) {
  return {.key = {name, 1},
          .input = streamName,
          .program = {name, {OperatorSource{}}},
          .params = paramsOf(param),
          .specializes = true,
          .place = place,
          .lag = lag};
}

note::RunBegan configure(unsigned seed) {
  note::RunBegan run{{makeService("lagged", Placement::Tap, 1 + seed % 3, 1),
                      makeService("eager", Placement::Tap, 0, 2)}};
  if (seed % 2) {
    run.services.push_back(makeService("staged", Placement::Stager, 1, 3));
    run.services.push_back({.key = {"whole", 1}, .input = streamName});
  }
  return run;
}

Part makePart(uint64_t sizeBytes) {
  return {
      .fields = {{"x", ScalarType::U8}}, .count = sizeBytes, .checksums = {0}};
}

Part filter(const ServiceKey &service, const ParamSet &params, Maker maker) {
  Part part = makePart(SimulatedJob::rawBytes / 10);
  part.service = service;
  part.params = params;
  part.maker = maker;
  return part;
}

/// Its image is the params that were folded into it.
struct FakeKernel final : Kernel {
  std::vector<ParamSet> folded;
  std::vector<Field> fields;
  Coverage covered;

  const std::vector<Field> &outputFields(size_t) const override {
    return fields;
  }
  const Coverage &coverage(size_t) const override { return covered; }
  uint64_t maxKept(size_t, uint64_t count) const override { return count; }
  bool accepts(size_t service, const ParamSet &params) const override {
    return folded.empty() || folded.at(service) == params;
  }
  std::vector<ServiceResult> run(const KernelInput &,
                                 std::span<const ServiceCall>) const override {
    return {};
  }
};

/// Stacks that need no timer to finish, since the simulation has none.
StagingConfig scheduleFor(unsigned seed) {
  StagingConfig config;
  if (seed & 1)
    config.schedule.push_back({PolicyConfig::Concurrency, 1});
  if (seed & 2)
    config.schedule.push_back({PolicyConfig::Ordered});
  return config;
}

Block withMemory(Block block, const std::shared_ptr<bool> &memory) {
  for (Part &part : block.parts)
    part.memory = memory;
  return block;
}

} // namespace

int64_t nextParam(int64_t latest, int64_t step) {
  return (latest * 31 + step) % 1'000'003;
}

ParamSet paramsOf(int64_t value) {
  return {{"op", "p", ScalarType::I64, {}, copyBytes(&value, sizeof(value))}};
}

SimulatedJob::SimulatedJob(Scenario scenario, unsigned seed)
    : scenario(scenario), random(seed),
      stager(configure(seed), PullScheduler(scheduleFor(seed)),
             scenario.memoryBytes, timeout, *this) {
  for (int rank = 0; rank < scenario.ranks; ++rank) {
    ranks.push_back({TapProtocol(timeout, now)});
    ranks.back().protocol.open(streamName);
    pump(ranks.back());
  }
}

void SimulatedJob::run() {
  for (bool draining : {false, true}) {
    if (draining)
      stager.drain();
    for (;;) {
      now += Milliseconds(1);
      stager.advance(now);
      if (std::optional<KernelManager::Job> job = kernels.nextJob(now))
        work.emplace_back([this, job] {
          FusedKernel kernel{.image = encode(job->folded)};
          for (const ServiceRef &service : job->services)
            kernel.services.push_back(service->key);
          kernels.compiled(*job, kernel, job->started);
        });
      std::vector<Event> events = possibleEvents();
      if (events.empty())
        break;
      events[random() % events.size()]();
    }
  }
  for (const Rank &rank : ranks)
    EXPECT_EQ(rank.phase, Phase::Done)
        << "a rank is stuck at output " << rank.ordinal;
  EXPECT_TRUE(stager.idle());
  inStagerLogs.merge(inOpenLog);
}

std::vector<SimulatedJob::Event> SimulatedJob::possibleEvents() {
  std::vector<Event> events;
  for (auto job = work.begin(); job != work.end(); ++job)
    events.emplace_back([this, job] {
      Event event = std::move(*job);
      work.erase(job);
      event();
    });

  // While one rank flushes, the others stand still, as if in a barrier: a flush
  // that needed them would never end.
  bool barrier = std::ranges::count(ranks, Phase::Flushing, &Rank::phase) > 0;
  std::vector<Event> timeouts;
  for (int32_t r = 0; r < scenario.ranks; ++r) {
    Rank &rank = ranks[r];
    TapProtocol &tap = rank.protocol;
    if (!rank.toTap.empty())
      events.emplace_back([this, r] { deliverToTap(r); });
    if (!rank.toStager.empty())
      events.emplace_back([this, r] { deliverToStager(r); });
    else if ((rank.cut || rank.phase == Phase::Done) && !rank.stagerKnows)
      events.emplace_back([this, r, &rank] {
        rank.stagerKnows = true;
        stager.tapLeft(r + 1, rank.saidGoodbye);
        kernels.unsubscribe(r + 1);
      });
    if (rank.cut && tap.attached())
      events.emplace_back([this, &rank] {
        rank.protocol.detach();
        pump(rank);
      });

    Event proceed = [this, r] { stepApplication(r); };
    if (rank.phase == Phase::Opening &&
        (tap.opened(streamName) || !tap.attached()))
      events.push_back(proceed);
    if (rank.phase == Phase::Flushing && tap.unstored().empty())
      events.push_back(proceed);
    if (rank.phase == Phase::Filtering && !barrier)
      events.push_back(proceed);
    if (rank.phase == Phase::Computing && !barrier) {
      bool waits =
          tap.awaitsKernel(streamName, 0) || tap.awaitsParams(streamName);
      (waits && !chance(scenario.impatience) ? timeouts : events)
          .push_back(proceed);
    }
  }

  if (!events.empty() && scenario.pushes > 0 && chance(8))
    events.emplace_back([this] { pushService(); });
  if (!events.empty() && scenario.cutsALink && chance(4))
    events.emplace_back([this] {
      scenario.cutsALink = false;
      disconnect(1 + random() % ranks.size(), {});
    });
  if (!events.empty() || timeouts.empty())
    return events;
  EXPECT_TRUE(std::ranges::any_of(ranks, &Rank::cut))
      << "a wait in ds_end ran out for no reason";
  return timeouts;
}

void SimulatedJob::stepApplication(int32_t r) {
  Rank &rank = ranks[r];
  bool finished = rank.ordinal == static_cast<uint64_t>(scenario.outputs);
  if (rank.phase == Phase::Computing) {
    rank.work = rank.protocol.claim(streamName, 0);
    rank.phase = Phase::Filtering;
  } else if (rank.phase == Phase::Filtering) {
    offerBlock(r);
    bool last = ++rank.ordinal == static_cast<uint64_t>(scenario.outputs);
    rank.phase =
        last || chance(scenario.flushes) ? Phase::Flushing : Phase::Computing;
    if (rank.phase == Phase::Flushing)
      rank.protocol.announceWaiting();
  } else if (finished) {
    rank.protocol.sayGoodbye({});
    rank.phase = Phase::Done;
  } else {
    rank.protocol.identify(streamName, packedLayout(makePart(0).fields));
    rank.phase = Phase::Computing;
  }
  pump(rank);
}

void SimulatedJob::offerBlock(int32_t r) {
  Rank &rank = ranks[r];
  Block block{streamName, stepOf(rank.ordinal), rank.ordinal, r,
              scenario.ranks};
  message::Location location = message::InMemory{};
  if (chance(scenario.drops)) {
    location = message::Dropped{};
    droppedBlocks.emplace(block.ordinal, r);
  } else if (chance(scenario.spills)) {
    location = message::InLog{};
    block.parts.push_back(makePart(rawBytes));
    inTapLogs.emplace(block.ordinal, r);
  } else {
    for (const PlannedService &service : rank.work.services) {
      block.parts.push_back(
          filter(service.key, service.params,
                 rank.work.specialized ? Maker::TapSpecialized : Maker::Tap));
      filteredInTaps.emplace_back(block.ordinal, block.parts.back());
    }
    if (rank.work.needsRaw)
      block.parts.push_back(makePart(rawBytes));
    rank.intact[block.ordinal] = std::make_shared<bool>(true);
  }
  rank.protocol.offer(rank.ordinal, std::make_shared<Block>(block), location);
}

/// Does what StagerLink does after each event.
void SimulatedJob::pump(Rank &rank) {
  for (const message::Message &outgoing : rank.protocol.takeOutgoing())
    if (!rank.cut)
      rank.toStager.push_back(message::encodeMessage(outgoing));
  for (uint64_t id : rank.protocol.takeReleased())
    *rank.intact.at(id) = false;
  if (!rank.protocol.attached())
    for (const TapProtocol::HeldBlock &held : rank.protocol.unstored()) {
      inTapLogs.emplace(held.block->ordinal, held.block->rank);
      rank.protocol.markLogged(held.id);
    }
}

void SimulatedJob::deliverToTap(int32_t r) {
  Rank &rank = ranks[r];
  message::Message incoming = *message::decodeMessage(rank.toTap.front());
  rank.toTap.pop_front();
  if (const auto *ready = std::get_if<message::KernelReady>(&incoming)) {
    auto kernel = std::make_shared<FakeKernel>();
    kernel->folded = *decode<std::vector<ParamSet>>(ready->image, "image");
    rank.protocol.receiveKernel(*ready,
                                ready->services.empty() ? nullptr : kernel);
  } else {
    rank.protocol.receive(std::move(incoming));
  }
  if (rank.phase != Phase::Done)
    pump(rank);
}

void SimulatedJob::deliverToStager(int32_t r) {
  Rank &rank = ranks[r];
  PeerId tap = r + 1;
  message::Message incoming = *message::decodeMessage(rank.toStager.front());
  rank.toStager.pop_front();
  if (std::holds_alternative<message::Open>(incoming))
    stager.open(tap, r, scenario.ranks, streamName);
  else if (const auto *layout = std::get_if<message::NewLayout>(&incoming))
    kernels.subscribe(tap, {}, *layout);
  else if (auto *offer = std::get_if<message::Offer>(&incoming))
    stager.offer(tap, std::move(*offer));
  else if (std::holds_alternative<message::Waiting>(incoming))
    stager.waiting(tap);
  else if (const auto *promise = std::get_if<message::Promise>(&incoming))
    stager.promise(tap, *promise);
  else
    rank.saidGoodbye = true;
}

void SimulatedJob::pushService() {
  --scenario.pushes;
  const char *names[] = {"lagged", "eager", "added"};
  std::string name = names[random() % 3];
  Placement place = chance(70) ? Placement::Tap : Placement::Stager;
  stager.push(pushClient,
              makeService(name, place, random() % 3, 100 + scenario.pushes),
              {});
}

void SimulatedJob::checkIntact(const Block &block) const {
  for (const Part &part : block.parts)
    EXPECT_TRUE(part.memory && *static_cast<const bool *>(part.memory.get()))
        << block.describe() << " was read before its pull or after its release";
}

void SimulatedJob::send(PeerId peer, const message::Message &outgoing) {
  if (peer == pushClient)
    pushReplies.push_back(std::get<message::PushReply>(outgoing));
  else if (!ranks[peer - 1].cut)
    ranks[peer - 1].toTap.push_back(message::encodeMessage(outgoing));
}

void SimulatedJob::disconnect(PeerId tap, const Error &why) {
  EXPECT_TRUE(why.message.empty() || scenario.failedPulls > 0 ||
              scenario.failedWrites > 0)
      << why.message;
  Rank &rank = ranks[tap - 1];
  rank.cut = true;
  rank.toStager.resize(random() % (rank.toStager.size() + 1));
  rank.toTap.resize(random() % (rank.toTap.size() + 1));
}

Status SimulatedJob::recordPush(const note::Pushed &pushed) {
  if (chance(scenario.failedWrites))
    return Error{"disk full"};
  journal.push_back(pushed);
  return {};
}

void SimulatedJob::wantKernels(const std::string &stream, TapServices wanted) {
  kernels.want(stream, std::move(wanted));
}

void SimulatedJob::pull(const BlockId &id, PeerId, const Block &block,
                        const message::Location &location, Allowed) {
  bool inMemory = std::holds_alternative<message::InMemory>(location);
  if (inMemory && stager.usedBytes() > block.sizeBytes()) {
    EXPECT_LE(stager.usedBytes(), scenario.memoryBytes);
  }
  // Shared memory is the harder case: the stager makes no copy.
  Block pulled =
      withMemory(block, inMemory ? ranks[id.rank].intact.at(id.ordinal)
                                 : std::make_shared<bool>(true));
  work.emplace_back([this, id, pulled] {
    checkIntact(pulled);
    if (chance(scenario.failedPulls))
      return stager.pulled(id, Error{"bad checksum"});
    stager.pulled(id, {std::make_shared<Block>(pulled)});
  });
}

void SimulatedJob::resume(PeerId, Allowed) {
  ADD_FAILURE() << "no block here is divisible";
}

void SimulatedJob::apply(const BlockId &id, BlockRef block,
                         std::vector<OwedService> owed) {
  EXPECT_TRUE(block->raw())
      << block->describe() << " owes a service but has no raw part";
  work.emplace_back([this, id, block, owed] {
    checkIntact(*block);
    Block done = *block;
    for (const OwedService &each : owed)
      if (!chance(scenario.faults)) {
        done.parts.push_back(
            filter(each.service->key, each.params, Maker::Elsewhere));
        done.parts.back().memory = std::make_shared<bool>(true);
      }
    stager.applied(id, done);
  });
}

void SimulatedJob::log(const BlockId &id, BlockRef block) {
  work.emplace_back([this, id, block] {
    checkIntact(*block);
    if (chance(scenario.failedWrites))
      return stager.logged(id, Error{"disk full"});
    ++blocksLoggedByStager;
    inOpenLog.emplace(id.ordinal, id.rank);
    stager.logged(id, {std::make_shared<Block>(
                          withMemory(*block, std::make_shared<bool>(true)))});
  });
}

void SimulatedJob::specialize(const OutputId &id, ServiceStep step,
                              ParamSet latest) {
  int64_t value = 0;
  std::memcpy(&value, latest[0].value.data(), sizeof(value));
  work.emplace_back([this, id, result = paramsOf(nextParam(value, step.step))] {
    stager.specialized(id, result);
  });
}

void SimulatedJob::publish(const OutputId &id, ServiceStep step) {
  work.emplace_back([this, id, step] {
    for (const BlockRef &block : step.blocks)
      checkIntact({.parts = {*block->outputOf(*step.service)}});
    bool written = !chance(scenario.failedWrites);
    if (written) {
      EXPECT_TRUE(
          files.emplace(std::pair(id.service.name, id.ordinal), step).second)
          << id.service.name << " was published twice";
    }
    stager.published(id, written);
  });
}

void SimulatedJob::closeLog(bool keep) {
  if (keep)
    inStagerLogs.merge(inOpenLog);
  inOpenLog.clear();
}

} // namespace ds::test
