// The real tap and stager state machines, joined by a network, threads and a
// disk whose every event comes in an order that a seed picks.
#pragma once

#include "runtime/tap/TapProtocol.h"
#include "test/unit/SimulatedStager.h"

#include <list>
#include <random>

namespace ds::test {

struct Scenario {
  int ranks = 3;
  uint32_t stagers = 1;
  int outputs = 8;
  uint64_t memoryBytes = 1 << 20;
  int pushes = 0;
  int amendments = 0; ///< Every other kind of command.
  /// Chances in 100, for each block or pull.
  unsigned spills = 0, flushes = 0, impatience = 0, failedPulls = 0;
  unsigned drops = 0, faults = 0, failedWrites = 0;
  /// One rank loses its connection at some point, and finds out later.
  bool cutsALink = false;
};

/// Every simulated service has one param, and this is its `specialize`.
int64_t nextParam(int64_t latest, int64_t step);
ParamSet paramsOf(int64_t value);

/// One that takes only the params `folded`, or any if that is empty.
std::shared_ptr<const Kernel> makeKernel(std::vector<ParamSet> folded);

/// A service's output for a block.
Part filter(const ServiceKey &service, const ParamSet &params, Maker maker);

class SimulatedJob {
public:
  static constexpr uint64_t rawBytes = 800;

  static constexpr uint32_t writers = 2;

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
  note::RunBegan configured;
  std::vector<note::Switched> journal;
  std::set<std::pair<ServiceKey, int64_t>> notedAsOwed;
  int commandsSent = 0;
  std::vector<message::Verdict> verdicts;
  int blocksLoggedByStager = 0;

private:
  friend SimulatedStager;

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
  void amendService();
  void command(Request request);
  void cutLink(PeerId tap);
  SimulatedStager &stagerOf(int32_t rank) {
    return stagers[rank * scenario.stagers / scenario.ranks];
  }

  Scenario scenario;
  std::mt19937 random;
  Instant now;
  std::vector<Rank> ranks;
  std::deque<SimulatedStager> stagers;
  /// By sender and receiver.
  std::map<std::pair<uint32_t, uint32_t>, std::deque<Bytes>> crewLinks;
  std::list<Event> work;
  /// By service name and step, what has been written of each unpublished file.
  std::map<std::pair<std::string, int64_t>, ServiceStep> drafts;
  uint32_t stagersWriting = 0;
};

} // namespace ds::test
