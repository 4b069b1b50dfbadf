#include "runtime/journal/NoteValidation.h"

namespace ds {
namespace {

bool isValidChange(const note::Change &change) {
  return isValid(change.planned) && isValid(change.assigned) &&
         areValid(change.earlierParams) &&
         (!change.added || isValid(*change.added)) &&
         (!change.undo || !change.undo->planned ||
          (change.undo->service && isValid(*change.undo->service) &&
           isValid(*change.undo->planned) &&
           isValid(change.undo->overwritten)));
}

struct NoteCheck {
  bool operator()(const note::RunBegan &began) const {
    return areValid(began.services);
  }
  bool operator()(const note::Switched &switched) const {
    return isName(switched.stream) &&
           std::ranges::all_of(switched.changes, isValidChange) &&
           (!switched.plan || isValid(*switched.plan)) &&
           std::ranges::all_of(switched.upcoming, *this);
  }
  bool operator()(const note::Counted &output) const {
    return isName(output.stream) && output.step >= 0;
  }
  bool operator()(const note::CommitWatermark &settled) const {
    return isName(settled.stream) && settled.ranks > 0 &&
           settled.ranks <= maxRanks;
  }
  bool operator()(const note::Specialized &result) const {
    return isValid(result.service) && isValid(result.params);
  }
  bool operator()(const note::Published &step) const {
    return isValid(step.service);
  }
  bool operator()(const note::Configured &launch) const {
    return launch.ranks > 0 && launch.ranks <= maxRanks;
  }
  bool operator()(const StepEntry &entry) const {
    return isName(entry.service) && areValid(entry.fields) &&
           areValid(entry.attributes);
  }
  bool operator()(const auto &) const { return true; }
};

} // namespace

bool isValid(const BlockEntry &entry) {
  return isName(entry.stream) && entry.step >= 0 && entry.rank >= 0 &&
         entry.rank < entry.ranks && entry.ranks <= maxRanks;
}

bool isValid(const note::Note &entry) { return std::visit(NoteCheck(), entry); }

} // namespace ds
