#include "test/unit/SimulatedJob.h"

#include <algorithm>
#include <cstring>
#include <gtest/gtest.h>

namespace ds::test {
namespace {

Service makeService(const std::string &name, Placement place, uint32_t lag,
                    int64_t param) {
  return {.key = {name, 1},
          .input = SimulatedJob::streamName,
          .program = {name, {{"op"}, {"next"}}},
          .params = paramsOf(param),
          .specializes = true,
          .place = place,
          .lag = lag,
          .facts = {{}, {}}};
}

note::RunBegan configure(const Scenario &scenario, unsigned seed) {
  note::RunBegan run{{makeService("lagged", Placement::Tap, 1 + seed % 3, 1),
                      makeService("eager", Placement::Tap, 0, 2)}};
  if (seed % 4 == 2)
    run.services[0].setLag(0);
  run.services[1].params[0].isProvisional = seed % 3 == 1;
  if (seed % 2) {
    run.services.push_back(makeService("staged", Placement::Stager, 1, 3));
    run.services.push_back(
        {.key = {"whole", 1}, .input = SimulatedJob::streamName});
  }
  if (seed % 7 < 2) {
    run.services.push_back(
        {.key = {"mean", 1}, .input = SimulatedJob::streamName});
    run.services.back().program.reduction.window = Window{.steps = 40};
  }
  if (scenario.checkpoints)
    run.services.push_back({.key = {"checkpoint", 1},
                            .input = SimulatedJob::streamName,
                            .keepLast = 1,
                            .selection = {.every = 3}});
  run.follows = !scenario.earlierRuns.empty();
  return run;
}

Part makePart(uint64_t sizeBytes) {
  Part part{StepSchema::ofRecords({{"x", ScalarType::U8}}, sizeBytes)};
  part.checksums = {0};
  return part;
}

/// Its image is the params that were folded into it.
struct FakeKernel final : Kernel {
  std::vector<ParamSet> folded;
  std::vector<Field> fields;
  Projection covered;

  const std::vector<Field> &outputFields(size_t) const override {
    return fields;
  }
  const Projection &projection(size_t) const override { return covered; }
  uint64_t maxKept(size_t, uint64_t count) const override { return count; }
  bool accepts(size_t service, const ParamSet &params) const override {
    return folded.empty() || folded.at(service) == params;
  }
  std::vector<ServiceResult> run(const KernelInput &,
                                 std::span<const ServiceCall>) const override {
    return {};
  }
};

StagingConfig scheduleFor(unsigned seed) {
  StagingConfig config;
  if (seed & 1)
    config.schedule.push_back({PolicyConfig::Concurrency, 1});
  if (seed & 2)
    config.schedule.push_back({PolicyConfig::Ordered});
  return config;
}

} // namespace

std::shared_ptr<const Kernel> makeKernel(std::vector<ParamSet> folded) {
  auto kernel = std::make_shared<FakeKernel>();
  kernel->folded = std::move(folded);
  return kernel;
}

Part filter(const ServiceKey &service, const ParamSet &params, Maker maker) {
  Part part = makePart(SimulatedJob::rawBytes / 10);
  part.service = service;
  part.params = params;
  part.maker = maker;
  return part;
}

int64_t nextParam(int64_t latest, int64_t step) {
  return (latest * 31 + step) % 1'000'003;
}

ParamSet paramsOf(int64_t value) {
  return {{"op", "p", ScalarType::I64, {}, copyBytes(&value, sizeof(value))}};
}

SimulatedJob::SimulatedJob(const Scenario &scenario, unsigned seed)
    : configured(configure(scenario, seed)), scenario(scenario), seed(seed),
      random(seed) {
  notes.emplace_back(configured);
  startStagers();
  for (int rank = 0; rank < scenario.ranks; ++rank) {
    ranks.push_back({TapProtocol(rank, timeout, now), ++lastPeer});
    ranks.back().ordinal = scenario.firstOutput;
    ranks.back().protocol.open(streamName);
    pump(ranks.back());
  }
}

void SimulatedJob::startStagers() {
  for (uint32_t own = 0; own < scenario.stagers; ++own)
    stagers.emplace_back(*this, configured, PullScheduler(scheduleFor(seed)),
                         StagerProtocol::Settings{scenario.memoryBytes,
                                                  timeout,
                                                  {own, scenario.stagers},
                                                  writers,
                                                  scenario.rankTimeout});
}

void SimulatedJob::run() {
  for (bool draining : {false, true}) {
    for (SimulatedStager &stager : stagers)
      if (draining)
        stager.protocol.drain();
    // Enough for steps that wait for a dead rank to go on without it.
    for (int pauses = 0;;) {
      now += Milliseconds(1);
      for (SimulatedStager &stager : stagers)
        stager.advance(now);
      if (areDead) {
        restartStagers();
        continue;
      }
      if (wasKilled)
        return;
      std::vector<Event> events = possibleEvents();
      if (!events.empty())
        events[random() % events.size()]();
      else if (!deadRanks.empty() && ++pauses < 16)
        now += timeout / 4;
      else
        break;
    }
  }
  for (const Rank &rank : ranks)
    EXPECT_EQ(rank.phase, Phase::Done)
        << "a rank is stuck at output " << rank.ordinal;
  for (SimulatedStager &stager : stagers) {
    EXPECT_TRUE(stager.protocol.idle());
    stager.closeLog(/*keep=*/true);
  }
}

std::vector<SimulatedJob::Event> SimulatedJob::possibleEvents() {
  std::vector<Event> events;
  for (auto job = work.begin(); job != work.end(); ++job)
    events.emplace_back([this, job] {
      Event event = std::move(*job);
      work.erase(job);
      event();
    });

  for (auto &[ends, link] : groupLinks)
    if (!link.empty())
      events.emplace_back([this, to = ends.second, &link] {
        auto incoming = decode<stager_group::Message>(link.front(), "message");
        link.pop_front();
        stagers[to].protocol.hear(std::move(*incoming));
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
      events.emplace_back([this, r] { noticeDeparture(r); });
    if (deadRanks.contains(r))
      continue;
    if (rank.cut && tap.attached())
      events.emplace_back([this, &rank] {
        rank.protocol.detach();
        pump(rank);
      });

    // As with a real tap, not in the middle of ds_end; and it takes a while.
    bool isAtEnd = rank.ordinal == uint64_t(scenario.outputs);
    if (scenario.ranksReturn && !tap.attached() &&
        (isAtEnd ? rank.phase == Phase::Flushing
                 : rank.phase == Phase::Computing && chance(30)))
      events.emplace_back([this, r] { reconnect(r); });
    if (rank.phase == Phase::Returning &&
        (tap.opened(streamName) || !tap.attached()))
      events.emplace_back([this, r] { retrace(r); });

    Event proceed = [this, r] { stepApplication(r); };
    if (rank.phase == Phase::Opening &&
        (tap.opened(streamName) || !tap.attached()))
      events.push_back(proceed);
    if (rank.phase == Phase::Flushing && tap.unstored().empty() &&
        !(isAtEnd && rank.cut && scenario.ranksReturn))
      events.push_back(proceed);
    if (rank.phase == Phase::Filtering && !barrier)
      events.push_back(proceed);
    if (rank.phase == Phase::Computing && !barrier) {
      bool waits = tap.awaitsKernel(streamName) || tap.awaitsParams(streamName);
      (waits && !chance(scenario.impatience) ? timeouts : events)
          .push_back(proceed);
    }
  }

  if (!events.empty() && scenario.pushes > 0 && chance(8))
    events.emplace_back([this] { pushService(); });
  if (!events.empty() && scenario.reconfigurations > 0 && chance(15))
    events.emplace_back([this] { amendService(); });
  if (!events.empty())
    addFaults(events);
  for (SimulatedStager &stager : stagers)
    if (Instant due = stager.protocol.retryAt();
        events.empty() && due != Instant::max())
      events.emplace_back([this, due] { now = std::max(now, due); });
  if (!events.empty() || timeouts.empty())
    return events;
  EXPECT_TRUE(isDisrupted) << "a wait in ds_end ran out for no reason";
  return timeouts;
}

void SimulatedJob::stepApplication(int32_t r) {
  Rank &rank = ranks[r];
  bool finished = rank.ordinal == static_cast<uint64_t>(scenario.outputs);
  if (const message::Opened *opened = rank.protocol.opened(streamName);
      opened && rank.phase == Phase::Opening)
    rank.resendQueue = ResendQueue(*opened);
  if (rank.phase == Phase::Computing) {
    rank.work = rank.protocol.claim(streamName);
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
    rank.phase = Phase::Computing;
  }
  if (rank.phase == Phase::Computing) {
    rank.ordinal += skips(r);
    foresee(rank);
  }
  pump(rank);
}

void SimulatedJob::foresee(Rank &rank) {
  rank.protocol.foresee(streamName, packedLayout(makePart(0).fields),
                        stepOf(rank.ordinal));
}

void SimulatedJob::offerBlock(int32_t r) {
  Rank &rank = ranks[r];
  int64_t step = stepOf(rank.ordinal);
  Block block{streamName, step, rank.resendQueue.extend(step), r,
              scenario.ranks};
  message::Location location = message::InMemory{};
  if (rank.work.isIdle()) {
    location = message::Dropped{};
  } else if (chance(scenario.drops)) {
    location = message::Dropped{};
    droppedBlocks.emplace(rank.ordinal, r);
  } else if (chance(scenario.spills)) {
    location = message::InLog{};
    block.parts.push_back(makePart(rawBytes));
    logInTap(rank, block);
  } else {
    for (const PlannedService &service : rank.work.services) {
      block.parts.push_back(
          filter(service.key, service.params,
                 rank.work.specialized ? Maker::TapSpecialized : Maker::Tap));
      block.parts.back().headOperators = service.headOperators;
      filteredInTaps.emplace_back(rank.ordinal, block.parts.back());
    }
    if (rank.work.needsRaw)
      block.parts.push_back(makePart(rawBytes));
    rank.intact[block.ordinal] = std::make_shared<bool>(true);
  }
  rank.protocol.offer(block.ordinal, std::make_shared<Block>(block), location);
}

/// Does what StagerLink does after each event.
void SimulatedJob::pump(Rank &rank) {
  for (const message::Message &outgoing : rank.protocol.takeOutgoing())
    if (!rank.cut)
      rank.toStager.push_back(message::encodeMessage(outgoing));
  blocksTooLate += int(rank.protocol.tooLate().size());
  for (const TapProtocol::HeldBlock &held : rank.protocol.attached()
                                                ? rank.protocol.tooLate()
                                                : rank.protocol.unstored()) {
    logInTap(rank, *held.block);
    rank.protocol.markLogged(held.id);
  }
  for (uint64_t id : rank.protocol.takeReleased())
    *rank.intact.at(id) = false;
}

void SimulatedJob::logInTap(Rank &rank, const Block &block) {
  EXPECT_TRUE(inTapLogs.emplace(outputOf(block.step), block.rank).second)
      << block.describe() << " was logged twice";
  rank.log.push_back({block});
}

void SimulatedJob::deliverToTap(int32_t r) {
  Rank &rank = ranks[r];
  message::Message incoming = *message::decodeMessage(rank.toTap.front());
  rank.toTap.pop_front();
  if (const auto *ready = std::get_if<message::KernelReady>(&incoming)) {
    auto kernel =
        makeKernel(*decode<std::vector<ParamSet>>(ready->image, "image"));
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
  PeerId tap = rank.peer;
  StagerProtocol &stager = stagerOf(r).protocol;
  message::Message incoming = *message::decodeMessage(rank.toStager.front());
  rank.toStager.pop_front();
  if (const auto *request = std::get_if<message::Open>(&incoming))
    stager.open(tap, r, scenario.ranks, *request);
  else if (const auto *layout = std::get_if<message::WantKernel>(&incoming))
    stagerOf(r).kernels.subscribe(tap, {}, *layout);
  else if (auto *offer = std::get_if<message::Offer>(&incoming))
    stager.offer(tap, std::move(*offer));
  else if (std::holds_alternative<message::Waiting>(incoming))
    stager.waiting(tap);
  else if (const auto *promise = std::get_if<message::Vote>(&incoming))
    stager.vote(tap, *promise);
  else
    rank.saidGoodbye = true;
}

void SimulatedJob::pushService() {
  --scenario.pushes;
  const char *names[] = {"lagged", "eager", "added"};
  std::string name = names[random() % 3];
  Place place{chance(70) ? Placement::Tap : Placement::Stager};
  command({.reconfiguration = Reconfiguration{.service = name, .place = place},
           .pushed = makeService(name, Placement::Auto, random() % 3,
                                 100 + scenario.pushes)});
}

void SimulatedJob::amendService() {
  using Action = Reconfiguration::Action;
  const Place places[] = {
      {Placement::Tap}, {Placement::Stager}, {Placement::Split, "op"}};
  Reconfiguration reconfiguration{chance(60) ? "lagged" : "eager"};
  int64_t value = 500 + scenario.reconfigurations--;
  switch (random() % 10) {
  case 0:
  case 1:
    reconfiguration.params = {{"p", {}, {value}}};
    break;
  case 2:
    reconfiguration.place = places[random() % 3];
    break;
  case 3:
    reconfiguration.every = 1 + random() % 3;
    reconfiguration.ranks = *NumberRanges::parse(chance(50) ? "0,2" : "all");
    break;
  case 4:
  case 5:
    reconfiguration.action = Action::Pause;
    reconfiguration.history = random() % 4;
    break;
  case 6:
  case 7:
    reconfiguration.action = Action::Resume;
    if (chance(50))
      reconfiguration.outputs = random() % 3;
    break;
  default:
    reconfiguration.action = chance(30) ? Action::Remove : Action::RollBack;
  }
  command({reconfiguration});
}

void SimulatedJob::command(Request request) {
  ++commandsSent;
  request.canBeUndone = true;
  request.done = [this](message::Verdict verdict) {
    if (!areDead)
      verdicts.push_back(std::move(verdict));
  };
  stagers[0].protocol.request(streamName, std::move(request));
}

} // namespace ds::test
