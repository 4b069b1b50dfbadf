// A lone stager's protocol, with effects that succeed at the next turn.
#pragma once

#include "runtime/stager/protocol/KernelManager.h"
#include "runtime/stager/protocol/StagerProtocol.h"

namespace ds::fuzz {

class PromptStager final : StagerEffects {
public:
  explicit PromptStager(note::RunBegan configured);

  /// Handles a message as the server would, and then all that follows from it.
  void receive(int32_t rank, message::Message &incoming);

private:
  void handle(PeerId tap, message::Open &open);
  void handle(PeerId tap, message::WantKernel &request);
  void handle(PeerId tap, message::Offer &offer);
  void handle(PeerId tap, message::Waiting &) { protocol.waiting(tap); }
  void handle(PeerId tap, message::Vote &promise) {
    protocol.vote(tap, promise);
  }
  void handle(PeerId tap, message::Phases &phases) {
    protocol.notePhases(tap, {std::move(phases.profile), now});
  }
  void handle(PeerId tap, message::Goodbye &) { disconnect(tap); }
  void handle(PeerId, Reconfiguration &reconfiguration);
  void handle(PeerId, auto &) {}

  void send(PeerId, const message::Message &) override {}
  void tell(uint32_t, stager_group::Message outgoing) override;
  void disconnect(PeerId tap) override;
  void warn(const std::string &) override {}
  Status recordSwitch(note::Switched) override { return {}; }
  void wantKernels(const ServiceRef &service, ParamSet params) override {
    kernels.want(service, std::move(params));
  }
  void measured(StepRecord) override {}
  void record(const note::Note &) override {}
  bool isDivisible(PeerId) const override { return false; }
  void pull(PeerId, const Block &block, const message::Location &, Allowed,
            Then<uint64_t>, Then<Expected<BlockRef>> then) override {
    work.emplace_back([=] { then({std::make_shared<Block>(block)}); });
  }
  void resume(PeerId, Allowed) override {}
  void apply(BlockRef block, std::vector<OwedService> owed,
             Then<Block> then) override;
  void log(BlockRef block, Then<Expected<BlockRef>> then) override {
    work.emplace_back([=] { then(block); });
  }
  void retain(BlockRef block, bool, Then<Expected<BlockRef>> then) override {
    work.emplace_back([=] { then(block); });
  }
  void profile(BlockRef, std::vector<OwedService>, Then<>) override {}
  void inherit(const std::string &, Replay::Output,
               Then<Inheritance>) override {}
  void closeLog(bool) override {}

  void outline(ServiceStep own, bool,
               Then<Expected<std::vector<Outline>>> then) override;
  void writeShare(ServiceStep, WritePlan, Then<Expected<uint64_t>>) override {}
  void specialize(const OutputId &, ServiceStep, ParamSet latest,
                  Then<ParamSet> then) override {
    work.emplace_back([=] { then(latest); });
  }
  void layOut(const OutputId &, ServiceStep, std::vector<BlockRef>,
              std::vector<Outline>, bool, Then<Places> then) override {
    work.emplace_back([=] { then(std::vector<WritePlan>()); });
  }
  void conclude(const OutputId &, int64_t, Status written, uint64_t,
                Then<bool> then) override {
    work.emplace_back([=] { then(bool(written)); });
  }

  Instant now;
  std::vector<std::function<void()>> work;
  std::set<PeerId> gone;
  std::map<PeerId, message::SchemaTable> schemas;
  KernelManager kernels{[](PeerId, const message::KernelReady &) {}};
  StagerProtocol protocol;
};

} // namespace ds::fuzz
