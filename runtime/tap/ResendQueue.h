// The outputs that a tap has written to one stream, so that it can offer them
// to a stager that has missed some.
#pragma once

#include "runtime/journal/Log.h"
#include "runtime/net/Messages.h"

namespace ds {

class ResendQueue {
public:
  /// For a stream that was opened with no stager.
  ResendQueue() = default;
  explicit ResendQueue(const message::Opened &opened)
      : firstOrdinal(opened.nextOrdinal), stepBeforeFirst(opened.lastStep),
        reached{opened.nextOrdinal, opened.lastStep} {}

  const message::Progress &progress() const { return reached; }
  /// Returns the output's ordinal.
  uint64_t extend(int64_t step);
  void noteSkipped(uint64_t outputs) { reached.skipped = outputs; }

  /// A stager has taken the count of outputs as it is. Returns an offer for
  /// each after `lastStep`, or nothing if some were an earlier program's.
  /// `model` has what all the stream's blocks share, and `logged` all that is
  /// in `logName`.
  std::optional<std::vector<message::Offer>>
  retrace(int64_t lastStep, const Block &model,
          const std::vector<LoggedBlock> &logged, const std::string &logName);

private:
  /// Evenly spaced steps, which most applications' all are.
  struct Stretch {
    uint64_t firstOrdinal = 0;
    int64_t firstStep = 0, stride = 0;
  };
  int64_t stepOf(uint64_t ordinal) const;

  uint64_t firstOrdinal = 0;
  int64_t stepBeforeFirst = -1;
  message::Progress reached{.beganAlone = true};
  std::vector<Stretch> stretches;
};

} // namespace ds
