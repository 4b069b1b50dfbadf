// The real tap and stager state machines, joined by a network, threads and a
// disk whose every event comes in an order that a seed picks.
#pragma once

#include "runtime/stager/KernelManager.h"
#include "runtime/stager/StagerProtocol.h"
#include "runtime/tap/TapProtocol.h"

#include <list>
#include <random>

namespace ds::test {

struct Scenario {
  int ranks = 3;
  int outputs = 8;
  uint64_t memoryBytes = 1 << 20;
  int pushes = 0;
  /// Chances in 100, for each block or pull.
  unsigned spills = 0, flushes = 0, impatience = 0, failedPulls = 0;
  unsigned drops = 0, faults = 0, failedWrites = 0;
  /// One rank loses its connection at some point, and finds out later.
  bool cutsALink = false;
};

/// Every simulated service has one param, and this is its `specialize`.
int64_t nextParam(int64_t latest, int64_t step);
ParamSet paramsOf(int64_t value);

class SimulatedJob final : StagerEffects {
public:
  static constexpr uint64_t rawBytes = 800;

  /// The configured services are "lagged", "eager", "staged" and "whole".
  SimulatedJob(Scenario scenario, unsigned seed);
  /// Runs until nothing can happen. Broken rules are reported to GoogleTest.
  void run();

  static int64_t stepOf(uint64_t ordinal) {
    return 10 * static_cast<int64_t>(ordinal) + 3;
  }

  /// By service name and ordinal.
  std::map<std::pair<std::string, uint64_t>, ServiceStep> files;
  /// Ordinal and rank, of the blocks in logs that were not deleted.
  std::set<std::pair<uint64_t, int32_t>> inTapLogs, inStagerLogs, droppedBlocks;
  /// What taps filtered, whether or not the stager heard of it.
  std::vector<std::pair<uint64_t, Part>> filteredInTaps;
  std::vector<note::Pushed> journal;
  std::vector<message::PushReply> pushReplies;
  int blocksLoggedByStager = 0;

private:
  enum class Phase : uint8_t { Opening, Computing, Filtering, Flushing, Done };
  struct Rank {
    TapProtocol protocol;
    Phase phase = Phase::Opening;
    uint64_t ordinal = 0;
    TapWork work;
    std::deque<Bytes> toStager, toTap;
    /// Whether each block's memory still holds it.
    std::map<uint64_t, std::shared_ptr<bool>> intact;
    bool cut = false, stagerKnows = false, saidGoodbye = false;
  };
  using Event = std::function<void()>;

  bool chance(unsigned percent) { return random() % 100 < percent; }
  std::vector<Event> possibleEvents();
  void stepApplication(int32_t rank);
  void offerBlock(int32_t rank);
  void deliverToTap(int32_t rank);
  void deliverToStager(int32_t rank);
  void pump(Rank &rank);
  void pushService();
  void checkIntact(const Block &block) const;

  void send(PeerId peer, const message::Message &outgoing) override;
  void disconnect(PeerId tap, const Error &why) override;
  Status recordPush(const note::Pushed &pushed) override;
  void wantKernels(const std::string &stream, TapServices wanted) override;
  void pull(const BlockId &id, PeerId tap, const Block &block,
            const message::Location &location, Allowed) override;
  void resume(PeerId, Allowed) override;
  bool isDivisible(PeerId) const override { return false; }
  void apply(const BlockId &id, BlockRef block,
             std::vector<OwedService> owed) override;
  void log(const BlockId &id, BlockRef block) override;
  void specialize(const OutputId &id, ServiceStep step,
                  ParamSet latest) override;
  void publish(const OutputId &id, ServiceStep step) override;
  void closeLog(bool keep) override;

  Scenario scenario;
  std::mt19937 random;
  Instant now;
  std::vector<Rank> ranks;
  KernelManager kernels{
      [this](PeerId tap, const auto &ready) { send(tap, ready); }};
  StagerProtocol stager;
  std::list<Event> work;
  std::set<std::pair<uint64_t, int32_t>> inOpenLog;
};

} // namespace ds::test
