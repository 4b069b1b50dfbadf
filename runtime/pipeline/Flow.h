// Which steps each stage can take, has taken and still owes. It does no I/O.
#pragma once

#include "runtime/plan/Graph.h"

#include <set>

namespace ds {

struct StageStep {
  std::string name; ///< Of a stage, or of the service whose file is meant.
  int64_t step = 0;
  auto operator<=>(const StageStep &) const = default;
};

class Flow {
public:
  enum class State : uint8_t {
    Waiting, ///< For its other input, or for a stage that it watches.
    Queued,  ///< It can be run, or is being.
    Stored,
    Skipped, ///< Or done, without leaving a file.
    Failed
  };

  /// What advance() has brought about.
  struct Changes {
    std::vector<StageStep> queued, skipped;
    /// Files that are not to be stored, and that no stage needs any more.
    std::vector<StageStep> released;
  };

  /// What a stage did in the launches that this one goes on from.
  struct Past {
    std::set<int64_t> steps; ///< Taken or passed over, which `every` counts.
    /// Whether it was started or stopped at these steps, by a command or not.
    std::map<int64_t, bool> commands, signals;
    /// Commands hold even for a launch that goes back to the very beginning.
    bool isRestart = false;
  };

  explicit Flow(const Graph &graph);
  /// Before anything else.
  void inherit(const std::string &stage, Past past) {
    nodes.at(stage).past = std::move(past);
  }

  /// Of the run's journal. It may be told of one twice.
  void take(const note::Note &entry);
  /// Says that the journal has ended.
  void close() { isClosed = true; }
  /// `state` is Stored, Skipped or Failed; or Waiting, to try it again.
  void set(const StageStep &task, State state);
  /// Starts or stops a stage from a step on.
  void turn(const std::string &stage, int64_t from, bool on);
  Changes advance();

  /// The first step that the stage has not yet taken or passed over.
  int64_t nextStep(const std::string &stage) const;
  /// For the steps that are yet to come.
  bool isOn(const std::string &stage) const { return isOn(stage, INT64_MAX); }
  bool isOn(const std::string &stage, int64_t step) const;
  /// The steps that have reached the stage, and that it has not done.
  const std::set<int64_t> &openSteps(const std::string &stage) const {
    return nodes.at(stage).open;
  }
  const std::map<int64_t, State> &steps(const std::string &stage) const {
    return nodes.at(stage).states;
  }
  /// The stages that this file is yet to go through, however far downstream.
  std::vector<std::string> owedOn(const StageStep &file) const;

private:
  struct Node {
    const Stage *stage = nullptr; ///< Null for a source.
    std::string stream;
    std::vector<std::string> readers;
    bool isKept = true;
    std::map<int64_t, State> states;
    /// Those that are Waiting; Waiting or Queued; and those or Failed.
    std::set<int64_t> waiting, moving, open;
    std::set<int64_t> held; ///< Files that are to be released.
    std::map<int64_t, bool> turns;
    Past past;
    /// Those of `past` that came before the first of `states`.
    uint64_t earlierSteps = 0;
    uint64_t decided = 0;
    int64_t lastDecided = -1;
  };
  enum class Outlook : uint8_t { Stored, Pending, Never };

  static void goOnFrom(Node &node, int64_t firstStep);
  void enter(Node &node, int64_t step, State state);
  Outlook outlook(const std::string &name, int64_t step) const;
  /// Whether it is done with every step up to this one.
  bool hasPassed(const std::string &name, int64_t step) const;
  std::optional<State> decide(const Node &node, int64_t step) const;

  std::map<std::string, Node> nodes;
  std::map<std::string, int64_t> settledSteps; ///< By stream.
  std::set<StageStep> overdue;                 ///< Likewise.
  bool isClosed = false;
};

} // namespace ds
