// The real tap and stager state machines, joined by a network, threads and a
// disk whose every event comes in an order that a seed picks.
#pragma once

#include "runtime/journal/RunHistory.h"
#include "runtime/tap/ResendQueue.h"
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
  int reconfigurations = 0; ///< Every other kind of command.
  /// Chances in 100, for each block or pull.
  unsigned spills = 0, flushes = 0, impatience = 0, failedPulls = 0;
  unsigned drops = 0, faults = 0, failedWrites = 0;
  /// So many times, a rank loses its connection, and finds out later.
  int cuts = 0;
  /// So many times, all stagers are killed, perhaps in the middle of a write.
  int restarts = 0;
  /// A rank that has lost its stager takes up with one again before it ends.
  bool ranksReturn = false;
  int deaths = 0; ///< Of ranks.
  /// So many times, one rank leaves out a step that the others write.
  int skips = 0;
  /// A service "checkpoint" takes every third output, with `keep_last`.
  bool checkpoints = false;
  /// Needs a single launch with no commands, skips or faults.
  bool checksLogOrder = false;
  /// Every process is killed at some moment.
  bool isKilled = false;
  /// For a restart: the output that it begins with, and the runs before it.
  uint64_t firstOutput = 0;
  std::vector<RunHistory> earlierRuns;
  /// An event takes a millisecond.
  Milliseconds rankTimeout = std::chrono::hours(1);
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
  static constexpr const char *streamName = "s";
  static constexpr Milliseconds timeout{10'000};

  /// The configured services are "lagged", "eager", "staged", "whole" and
  /// "mean".
  SimulatedJob(const Scenario &scenario, unsigned seed);
  /// Runs until nothing can happen. Broken rules are reported to GoogleTest.
  void run();

  static int64_t stepOf(uint64_t ordinal) {
    return 10 * static_cast<int64_t>(ordinal) + 3;
  }

  static uint64_t outputOf(int64_t step) { return step / 10; }

  /// What its journal says.
  RunHistory history() const;

  /// By service name and output, counted from the first launch's first.
  std::map<std::pair<std::string, uint64_t>, ServiceStep> files;
  /// Ordinal and rank, of the blocks in logs that were not deleted.
  std::set<std::pair<uint64_t, int32_t>> inTapLogs, inStagerLogs, droppedBlocks;
  std::set<int32_t> deadRanks;
  std::set<int64_t> overdueSteps;
  /// What taps filtered, whether or not the stager heard of it.
  std::vector<std::pair<uint64_t, Part>> filteredInTaps;
  note::RunBegan configured;
  std::vector<note::Switched> journal;
  std::set<std::pair<ServiceKey, int64_t>> notedAsOwed;
  int commandsSent = 0;
  std::vector<message::Verdict> verdicts;
  int blocksLoggedByStager = 0, tornWrites = 0, returns = 0, blocksTooLate = 0;
  int pulledFromOldLogs = 0;
  bool wasKilled = false;

private:
  friend SimulatedStager;

  enum class Phase : uint8_t {
    Opening,
    Computing,
    Filtering,
    Flushing,
    Returning,
    Done
  };
  struct Rank {
    TapProtocol protocol;
    PeerId peer = 0;
    ResendQueue resendQueue;
    std::vector<LoggedBlock> log;
    Phase phase = Phase::Opening;
    uint64_t ordinal = 0; ///< Of its next output, as the test counts them.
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
  void startStagers();
  static void foresee(Rank &rank);
  void logInTap(Rank &rank, const Block &block);

  // In SimulatedFaults.cpp.
  void addFaults(std::vector<Event> &events);
  /// Null if the connection is no rank's any more.
  Rank *rankOf(PeerId tap);
  void cutLink(PeerId tap);
  void noticeDeparture(int32_t rank);
  void reconnect(int32_t rank);
  void retrace(int32_t rank);
  void killRank(int32_t rank);
  /// False if the stagers die in the attempt, or have died.
  bool write(const note::Note &entry);
  void restartStagers();
  Inheritance inheritanceAt(Replay::Output first) const;
  bool skips(int32_t rank);
  SimulatedStager &stagerOf(int32_t rank) {
    return stagers[rank * scenario.stagers / scenario.ranks];
  }

  Scenario scenario;
  const unsigned seed;
  std::mt19937 random;
  PeerId lastPeer = 0;
  bool isDisrupted = false;
  /// The stagers are dead, though their state machines have yet to return.
  bool areDead = false;
  std::vector<note::Note> notes;
  std::vector<message::Offer> leftByStagers;
  Instant now;
  std::vector<Rank> ranks;
  std::deque<SimulatedStager> stagers;
  /// By sender and receiver.
  std::map<std::pair<uint32_t, uint32_t>, std::deque<Bytes>> groupLinks;
  std::list<Event> work;
  /// By service name and step, what has been written of each unpublished file.
  std::map<std::pair<std::string, int64_t>, ServiceStep> drafts;
  uint32_t stagersWriting = 0;
};

} // namespace ds::test
