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
  void handle(PeerId tap, message::Promise &promise) {
    protocol.promise(tap, promise);
  }
  void handle(PeerId tap, message::Phases &phases) {
    protocol.notePhases(tap, {std::move(phases.rhythm), now});
  }
  void handle(PeerId tap, message::Goodbye &) { disconnect(tap); }
  void handle(PeerId, Amendment &amendment);
  void handle(PeerId, auto &) {}

  void send(PeerId, const message::Message &) override {}
  void tell(uint32_t, crew::Message outgoing) override;
  void disconnect(PeerId tap) override;
  void warn(const std::string &) override {}
  Status recordSwitch(note::Switched) override { return {}; }
  void wantKernels(const ServiceRef &service, ParamSet params) override {
    kernels.want(service, std::move(params));
  }
  void measured(StepRecord) override {}
  void record(const note::Note &) override {}
  bool isDivisible(PeerId) const override { return false; }
  void pull(const BlockId &id, PeerId, const Block &block,
            const message::Location &, Allowed) override;
  void resume(PeerId, Allowed) override {}
  void apply(const BlockId &id, BlockRef block,
             std::vector<OwedService> owed) override;
  void log(const BlockId &id, BlockRef block) override;
  void retain(const BlockId &id, BlockRef block, bool) override;
  void profile(const BlockId &, BlockRef, std::vector<OwedService>) override {}
  void specialize(const OutputId &id, ServiceStep, ParamSet latest) override;
  void publish(const OutputId &id, ServiceStep step) override;
  void inherit(const std::string &, Replay::Output) override {}
  void closeLog(bool) override {}

  // Only a crew asks for these.
  void outline(ServiceStep, bool,
               Then<Expected<std::vector<Outline>>>) override {}
  void writeShare(ServiceStep, SharePlace, Then<Expected<uint64_t>>) override {}
  void specializeJointly(const OutputId &, ServiceStep, ParamSet,
                         Then<ParamSet>) override {}
  void layOut(const OutputId &, ServiceStep, std::vector<Outline>, bool,
              Then<Places>) override {}
  void conclude(const OutputId &, int64_t, Status, uint64_t,
                Then<bool>) override {}

  Instant now;
  std::vector<std::function<void()>> work;
  std::set<PeerId> gone;
  std::map<PeerId, message::SchemaTable> schemas;
  KernelManager kernels{[](PeerId, const message::KernelReady &) {}};
  StagerProtocol protocol;
};

} // namespace ds::fuzz
