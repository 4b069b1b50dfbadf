#include "test/unit/SimulatedJob.h"

#include <algorithm>
#include <cstring>
#include <gtest/gtest.h>

namespace ds::test {
namespace {

Block withMemory(Block block, const std::shared_ptr<bool> &memory) {
  for (Part &part : block.parts)
    part.memory = memory;
  return block;
}

void checkIntact(const Block &block) {
  for (const Part &part : block.parts)
    EXPECT_TRUE(part.memory && *static_cast<const bool *>(part.memory.get()))
        << block.describe() << " was read before its pull or after its release";
}

void checkIntact(const ServiceStep &step) {
  for (const BlockRef &block : step.blocks)
    checkIntact(Block{.parts = {*block->outputOf(*step.service)}});
}

} // namespace

void SimulatedStager::advance(Instant now) {
  protocol.advance(now);
  if (std::optional<KernelManager::Job> wanted = kernels.nextJob(now))
    job.work.emplace_back([this, wanted] {
      FusedKernel kernel{.image = encode(wanted->folded)};
      for (const ServiceRef &service : wanted->services)
        kernel.services.push_back(service->key);
      kernels.compiled(*wanted, kernel, wanted->started);
    });
}

void SimulatedStager::tell(uint32_t stager, stager_group::Message outgoing) {
  job.groupLinks[{treeRank.own, stager}].push_back(encode(outgoing));
}

void SimulatedStager::send(PeerId peer, const message::Message &outgoing) {
  if (auto *rank = job.rankOf(peer); rank && !rank->cut && !job.areDead)
    rank->toTap.push_back(message::encodeMessage(outgoing));
}

void SimulatedStager::disconnect(PeerId tap) { job.cutLink(tap); }

void SimulatedStager::warn(const std::string &text) {
  EXPECT_TRUE(job.scenario.failedPulls > 0 || job.scenario.failedWrites > 0 ||
              !job.overdueSteps.empty() || job.areDead ||
              (text.find("has skipped") != std::string::npos &&
               !job.droppedBlocks.empty()))
      << text;
}

Status SimulatedStager::recordSwitch(note::Switched switched) {
  if (job.chance(job.scenario.failedWrites))
    return Error{"disk full"};
  if (job.write(switched) && !switched.changes.empty())
    job.journal.push_back(std::move(switched));
  return {};
}

void SimulatedStager::wantKernels(const ServiceRef &service, ParamSet params) {
  kernels.want(service, std::move(params));
}

void SimulatedStager::measured(StepRecord record) {
  if (job.scenario.reconfigurations > 0 && !record.ranks.empty() &&
      job.chance(20))
    job.work.emplace_back([this, record] {
      protocol.sample(record.stream, record.ranks.back().rank);
    });
}

void SimulatedStager::record(const note::Note &entry) {
  if (!job.write(entry))
    return;
  if (const auto *owed = std::get_if<note::Published>(&entry);
      owed && owed->unfinished)
    job.notedAsOwed.emplace(owed->service, owed->step);
  if (const auto *overdue = std::get_if<note::Overdue>(&entry))
    job.overdueSteps.insert(overdue->step);
}

void SimulatedStager::retain(BlockRef block, bool inMemory,
                             Then<Expected<BlockRef>> then) {
  job.work.emplace_back([=] {
    Block copy = *block;
    copy.parts = {*block->raw()};
    checkIntact(copy);
    copy.parts[0].isMapped = !inMemory;
    then({std::make_shared<Block>(
        withMemory(copy, std::make_shared<bool>(true)))});
  });
}

void SimulatedStager::profile(BlockRef block, std::vector<OwedService>,
                              Then<> then) {
  job.work.emplace_back([=] {
    checkIntact(Block{.parts = {*block->raw()}});
    then();
  });
}

void SimulatedStager::pull(PeerId, const Block &block,
                           const message::Location &location, Allowed,
                           Then<uint64_t>, Then<Expected<BlockRef>> then) {
  bool inMemory = std::holds_alternative<message::InMemory>(location);
  if (inMemory && protocol.usedBytes() > block.sizeBytes()) {
    EXPECT_LE(protocol.usedBytes(), job.scenario.memoryBytes);
  }
  if (const auto *logged = std::get_if<message::InLog>(&location))
    job.pulledFromOldLogs += logged->fileName == "stager";
  // Shared memory is the harder case: the stager makes no copy.
  Block pulled = withMemory(
      block, inMemory ? job.ranks[block.rank].intact.at(block.ordinal)
                      : std::make_shared<bool>(true));
  // A block that cannot be read from its log is beyond a tap's help.
  bool mayFail = inMemory || !job.scenario.ranksReturn;
  job.work.emplace_back([this, then, pulled, mayFail] {
    checkIntact(pulled);
    if (mayFail && job.chance(job.scenario.failedPulls))
      return then(Error{"bad checksum"});
    then({std::make_shared<Block>(pulled)});
  });
}

void SimulatedStager::resume(PeerId, Allowed) {
  ADD_FAILURE() << "no block here is divisible";
}

void SimulatedStager::apply(BlockRef block, std::vector<OwedService> owed,
                            Then<Block> then) {
  for (const OwedService &each : owed)
    EXPECT_TRUE(block->raw() || block->headOf(*each.service))
        << block->describe() << " owes a service but has no raw part";
  job.work.emplace_back([this, then, block, owed] {
    checkIntact(*block);
    Block done = *block;
    for (const OwedService &each : owed)
      if (!job.chance(job.scenario.faults)) {
        done.parts.push_back(
            filter(each.service->key, each.params, Maker::Elsewhere));
        done.parts.back().memory = std::make_shared<bool>(true);
      }
    then(done);
  });
}

void SimulatedStager::log(BlockRef block, Then<Expected<BlockRef>> then) {
  const BlockId id{block->stream, block->step, block->rank};
  askedToLog.insert(id);
  const Scenario &scenario = job.scenario;
  // A checkpoint must not outlive what its rank wrote before it.
  if (scenario.checkpoints && scenario.checksLogOrder)
    for (const auto &[ordinal, isHeld] : job.ranks[id.rank].intact)
      if (int64_t step = SimulatedJob::stepOf(ordinal);
          step < id.step && *isHeld &&
          !job.files.contains({"eager", ordinal})) {
        EXPECT_TRUE(askedToLog.contains({id.stream, step, id.rank}))
            << block->describe() << " was logged before step " << step;
      }
  job.work.emplace_back([this, then, block] {
    checkIntact(*block);
    if (job.chance(job.scenario.failedWrites))
      return then(Error{"disk full"});
    ++job.blocksLoggedByStager;
    openLog.push_back(*block);
    then({std::make_shared<Block>(
        withMemory(*block, std::make_shared<bool>(true)))});
  });
}

void SimulatedStager::specialize(const OutputId &id, ServiceStep shares,
                                 ParamSet latest, Then<ParamSet> then) {
  int64_t value = 0;
  std::memcpy(&value, latest[0].value.data(), sizeof(value));
  if (!shares.blocks.empty() || job.scenario.drops > 0 ||
      job.scenario.faults > 0 || job.overdueSteps.contains(shares.step))
    value = nextParam(value, shares.step);
  job.work.emplace_back([=, this] {
    record(note::Specialized{id.service, id.ordinal, paramsOf(value)});
    then(paramsOf(value));
  });
}

bool SimulatedStager::store(const OutputId &id, const ServiceStep &step) {
  if (job.chance(job.scenario.failedWrites)) {
    record(note::Published{id.service, step.step});
    return false;
  }
  uint64_t output = SimulatedJob::outputOf(step.step);
  EXPECT_EQ(job.scenario.firstOutput + id.ordinal, output);
  // What failed is stored later, from a log.
  if (step.service->program.reduction.window &&
      job.scenario.failedWrites == 0 && job.scenario.faults == 0) {
    auto later = job.files.upper_bound({id.service.name, output});
    EXPECT_TRUE(later == job.files.end() ||
                later->first.first != id.service.name)
        << "output " << output << " of a window was overtaken";
  }
  EXPECT_TRUE(
      job.files.emplace(std::pair(id.service.name, output), step).second)
      << id.service.name << " was published twice";
  record(note::Published{.service = id.service,
                         .step = step.step,
                         .complete = step.missingRanks.empty()});
  return true;
}

void SimulatedStager::outline(ServiceStep own, bool,
                              Then<Expected<std::vector<Outline>>> then) {
  job.work.emplace_back([this, own, then] {
    checkIntact(own);
    if (job.chance(job.scenario.failedWrites))
      return then(Error{"patches overlap"});
    then(std::vector{
        Outline{.stager = treeRank.own, .missingRanks = own.missingRanks}});
  });
}

void SimulatedStager::layOut(const OutputId &id, ServiceStep shares,
                             std::vector<BlockRef>,
                             std::vector<Outline> outlines, bool byRank,
                             Then<Places> then) {
  job.work.emplace_back([=, this]() mutable {
    if (byRank)
      return then(Error{"patches overlap"});
    if (job.chance(job.scenario.failedWrites))
      return then(std::nullopt);
    shares.blocks.clear();
    std::vector<WritePlan> places;
    for (const Outline &each : outlines) {
      places.push_back({each.stager});
      std::ranges::copy(each.missingRanks,
                        std::back_inserter(shares.missingRanks));
    }
    job.drafts[{id.service.name, shares.step}] = shares;
    then(places);
  });
}

void SimulatedStager::writeShare(ServiceStep own, WritePlan,
                                 Then<Expected<uint64_t>> then) {
  EXPECT_LE(++job.stagersWriting, SimulatedJob::writers);
  job.work.emplace_back([this, own, then] {
    --job.stagersWriting;
    checkIntact(own);
    std::ranges::copy(
        own.blocks,
        std::back_inserter(
            job.drafts.at({own.service->key.name, own.step}).blocks));
    then(job.chance(job.scenario.failedWrites) ? Error{"disk full"}
                                               : Expected<uint64_t>(0));
  });
}

void SimulatedStager::conclude(const OutputId &id, int64_t step, Status written,
                               uint64_t, Then<bool> then) {
  job.work.emplace_back([=, this] {
    auto draft = job.drafts.extract({id.service.name, step});
    if (!written)
      return then(false);
    then(store(id, draft.mapped()));
  });
}

void SimulatedStager::inherit(const std::string &, Replay::Output first,
                              Then<Inheritance> then) {
  job.work.emplace_back([=, this] { then(job.inheritanceAt(first)); });
}

void SimulatedStager::closeLog(bool keep) {
  if (job.areDead)
    return;
  for (Block &block : std::exchange(openLog, {}))
    if (keep) {
      job.inStagerLogs.emplace(SimulatedJob::outputOf(block.step), block.rank);
      job.leftByStagers.push_back({std::move(block), message::InLog{"stager"}});
    }
}

} // namespace ds::test
