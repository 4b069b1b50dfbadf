// The pieces of one window, and what they add up to.
#pragma once

#include "runtime/journal/WindowPieces.h"
#include "runtime/store/write/StepFile.h"

#include <map>

namespace ds {

/// A run takes the place of earlier ones from its first output on.
class RunOrder {
public:
  RunOrder(const OutputFolder &output, const std::string &service);

  /// Makes the mark that says so, unless there is one for an earlier step.
  static Status noteOutput(const Path &serviceFolder, const std::string &run,
                           int64_t step, bool sync);
  bool stands(const WindowPiece::Name &piece) const;
  /// It would stand, but that a later run begins by repeating its last step.
  bool isRepeated(const WindowPiece::Name &piece) const;

private:
  std::map<std::string, int64_t> firstSteps;
};

class OpenWindow {
public:
  /// Lists its pieces, and reads none yet.
  OpenWindow(Path folder, int64_t number, const RunOrder &order);

  bool hasOutputs() const { return !outputs.empty(); }
  /// By step.
  std::span<const WindowPiece::Name> allOutputs() const { return outputs; }
  size_t pieceCount() const { return pieces.size(); }
  /// That of its newest output, which there must be.
  const std::string &run() const { return outputs.back().run; }
  /// It has an output at its very end.
  bool hasLast() const {
    return outputs.back().kind == WindowPiece::Name::ofLast;
  }
  /// A rank left one, so the application may have a checkpoint in it.
  bool hasRanksPiece() const { return outputs.size() < pieces.size(); }

  struct Sum {
    ServiceStep step; ///< With the results.
    FeatureSet features;
    bool isPartial = false;
  };
  /// The pieces of the outputs on either side show whether it lacks any at its
  /// start or its end. Those paths may be empty.
  Expected<Sum> sum(const Path &before, const Path &after) const;

  const Path folder;

private:
  void undoRepeat(const WindowPiece::Name &repeated,
                  std::span<const WindowPiece::Name> all);

  const int64_t number;
  /// By step.
  std::vector<WindowPiece::Name> pieces, outputs;
};

} // namespace ds
