// What an earlier stager did to the outputs that it left unsettled.
//
// The journal says up to which output a stream is settled. From there on, taps
// offer each block again: from their own logs, or as one that they no longer
// have, which is then in a stager's log or already in its files.
#pragma once

#include "runtime/stager/protocol/StreamState.h"

namespace ds {

/// By step, since an ordinal can still change while some rank lacks the output.
struct BlockId {
  std::string stream;
  int64_t step = 0;
  int32_t rank = 0;

  auto operator<=>(const BlockId &) const = default;
};

class Predecessor {
public:
  /// `streams` has each that the history names. `logged` are the blocks in the
  /// earlier stagers' logs.
  void resume(Streams &streams, const RunHistory &history,
              const std::vector<message::Offer> &logged);
  /// Points an offer to the copy in a stager's log, if its tap has none.
  void recallBlock(StreamState &stream, message::Offer &offered);
  void recallTask(const StreamPlanner &planner, const OutputId &id,
                  int64_t step, ServiceTask &task) const;
  bool wasOverdue(const std::string &stream, int64_t step) const {
    return overdue.contains({stream, step});
  }

private:
  std::map<BlockId, message::Offer> blocks;
  std::set<std::pair<std::string, int64_t>> files;   ///< Services and steps.
  std::set<std::pair<std::string, int64_t>> overdue; ///< Streams and steps.
  std::map<OutputId, ParamSet> specialized;
};

} // namespace ds
