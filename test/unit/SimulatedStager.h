// A stager of a SimulatedJob. Whatever its protocol asks for is done later, as
// an event.
#pragma once

#include "runtime/stager/protocol/KernelManager.h"
#include "runtime/stager/protocol/StagerProtocol.h"

namespace ds::test {

class SimulatedJob;

class SimulatedStager final : public StagerEffects {
public:
  SimulatedStager(SimulatedJob &job, note::RunBegan configured,
                  PullScheduler scheduler, StagerProtocol::Settings settings)
      : job(job), treeRank(settings.treeRank),
        protocol(std::move(configured), std::move(scheduler), settings, *this) {
  }

  void advance(Instant now);

  void send(PeerId peer, const message::Message &outgoing) override;
  void tell(uint32_t stager, stager_group::Message outgoing) override;
  void disconnect(PeerId tap) override;
  void warn(const std::string &text) override;
  Status recordSwitch(note::Switched switched) override;
  void wantKernels(const ServiceRef &service, ParamSet params) override;
  void measured(StepRecord record) override;
  void record(const note::Note &entry) override;
  void retain(BlockRef block, bool inMemory,
              Then<Expected<BlockRef>> then) override;
  void profile(BlockRef block, std::vector<OwedService>, Then<> then) override;
  void pull(PeerId tap, const Block &block, const message::Location &location,
            Allowed, Then<uint64_t>, Then<Expected<BlockRef>> then) override;
  void resume(PeerId, Allowed) override;
  bool isDivisible(PeerId) const override { return false; }
  void apply(BlockRef block, std::vector<OwedService> owed,
             Then<Block> then) override;
  void log(BlockRef block, Then<Expected<BlockRef>> then) override;
  void outline(ServiceStep own, bool byRank,
               Then<Expected<std::vector<Outline>>> then) override;
  void writeShare(ServiceStep own, WritePlan place,
                  Then<Expected<uint64_t>> then) override;
  void specialize(const OutputId &id, ServiceStep shares, ParamSet latest,
                  Then<ParamSet> then) override;
  void layOut(const OutputId &id, ServiceStep shares, std::vector<BlockRef>,
              std::vector<Outline> outlines, bool byRank,
              Then<Places> then) override;
  void conclude(const OutputId &id, int64_t step, Status written, uint64_t,
                Then<bool> then) override;
  void inherit(const std::string &, Replay::Output first,
               Then<Inheritance> then) override;
  void closeLog(bool keep) override;

  SimulatedJob &job;
  const TreeRank treeRank;
  KernelManager kernels{
      [this](PeerId tap, const auto &ready) { send(tap, ready); }};
  StagerProtocol protocol;

private:
  bool store(const OutputId &id, const ServiceStep &step);

  std::vector<Block> openLog;
  std::set<BlockId> askedToLog;
};

} // namespace ds::test
