#include "runtime/journal/NoteValidation.h"

namespace ds {
namespace {

bool isSoundChange(const note::Change &change) {
  return isSound(change.planned) && isSound(change.assigned) &&
         std::ranges::all_of(
             change.earlierParams,
             [](const ParamSet &params) { return isSound(params); }) &&
         (!change.added || isSound(*change.added)) &&
         (!change.undo || !change.undo->planned ||
          (change.undo->service && isSound(*change.undo->service) &&
           isSound(*change.undo->planned) &&
           isSound(change.undo->overwritten)));
}

struct NoteCheck {
  bool operator()(const note::RunBegan &began) const {
    return areSound(began.services);
  }
  bool operator()(const note::Switched &switched) const {
    return isName(switched.stream) &&
           std::ranges::all_of(switched.changes, isSoundChange) &&
           (!switched.plan || isSound(*switched.plan)) &&
           std::ranges::all_of(switched.upcoming, *this);
  }
  bool operator()(const note::Counted &output) const {
    return isName(output.stream) && output.step >= 0;
  }
  bool operator()(const note::Settled &settled) const {
    return isName(settled.stream) && settled.ranks > 0 &&
           settled.ranks <= maxRanks;
  }
  bool operator()(const note::Specialized &result) const {
    return isSound(result.service) && isSound(result.params);
  }
  bool operator()(const note::Published &step) const {
    return isSound(step.service);
  }
  bool operator()(const note::Configured &launch) const {
    return launch.ranks > 0 && launch.ranks <= maxRanks;
  }
  bool operator()(const StepEntry &entry) const {
    return isName(entry.service) && areSound(entry.fields) &&
           areSound(entry.attributes);
  }
  bool operator()(const auto &) const { return true; }
};

} // namespace

bool isSound(const BlockEntry &entry) {
  return isName(entry.stream) && entry.step >= 0 && entry.rank >= 0 &&
         entry.rank < entry.ranks && entry.ranks <= maxRanks;
}

bool isSound(const note::Note &entry) { return std::visit(NoteCheck(), entry); }

} // namespace ds
