#include "runtime/stager/protocol/LaunchGate.h"

#include <algorithm>

namespace ds {

void LaunchGate::inherit(const RunHistory &history) {
  std::vector<note::TapReport> taps;
  for (const auto &[writer, tap] : history.taps)
    taps.push_back(tap);
  std::ranges::sort(taps, {}, [](const note::TapReport &tap) {
    return tap.origin.initializedMs;
  });
  for (const note::TapReport &tap : taps) {
    enrol(tap);
    leave(tap, tap.origin.initializedMs, /*hasHungUp=*/false);
  }
}

void LaunchGate::enrol(const note::TapReport &tap) {
  Program &program = programs[tap.ranks];
  uint32_t start = ++program.ranks[tap.rank].starts;
  program.starts = std::max(program.starts, start);
  ++program.taps;
  program.kin.add(tap.origin);
  setState(members[tap.writer] = {tap.rank, tap.ranks, start,
                                  Member::State::Finalized},
           Member::State::Attached);
}

void LaunchGate::setState(Member &member, Member::State state) {
  auto change = [&](Member::State counted) {
    return int(state == counted) - int(member.state == counted);
  };
  Program &program = programs[member.ranks];
  int arrivals = change(Member::State::Attached);
  attached += arrivals;
  program.attached += arrivals;
  program.ranks[member.rank].attached += arrivals;
  program.lost += change(Member::State::Lost);
  member.state = state;
}

bool LaunchGate::belongs(const note::TapReport &tap) {
  if (members.empty())
    return true;
  Program &program = programs[tap.ranks];
  Program::Rank &rank = program.ranks[tap.rank];
  if (rank.starts < program.starts) {
    // Others of its start may be here. After a break, only an origin that fits
    // shows that it is one of them, and not the first of the next launch.
    if (program.isBroken() && rank.starts > rank.attached)
      return false;
    return program.isBroken() || successor
               ? !program.kin.excludes(tap.origin)
               : !program.kin.isOfAnotherJob(tap.origin);
  }
  // One rank that dies leaves no step half written.
  if (successor || std::ranges::any_of(programs, [&](const auto &each) {
        return each.second.isBroken() && (each.first > 1 || attached == 0);
      }))
    return false;
  // It may be that rank's program again, and go back behind its last step.
  if (mayGoBack && rank.starts > rank.attached)
    return false;
  return attached > 0 || program.starts > 0;
}

bool LaunchGate::admit(const note::TapReport &tap) {
  if (auto known = members.find(tap.writer); known != members.end()) {
    setState(known->second, Member::State::Attached);
  } else if (belongs(tap)) {
    enrol(tap);
  } else {
    successor = successor.value_or(tap);
    return false;
  }
  return true;
}

void LaunchGate::leave(const note::TapReport &tap, int64_t nowMs,
                       bool hasHungUp) {
  auto known = members.find(tap.writer);
  if (known == members.end() || known->second.state != Member::State::Attached)
    return;
  Member &member = known->second;
  Program &program = programs[member.ranks];
  program.kin.noteEnd(nowMs);
  if (hasHungUp && !tap.finalized)
    program.kin.noteDeath(nowMs);
  setState(member,
           tap.finalized ? Member::State::Finalized : Member::State::Lost);
  if (tap.finalized)
    program.endedUnevenly |=
        program.blocks.emplace(member.start, tap.blocks).first->second !=
        tap.blocks;
}

bool LaunchGate::isOver() const {
  // A rank can end, and start its next program, before its fellows have begun.
  return successor && attached == 0 &&
         std::ranges::none_of(programs, [&](const auto &each) {
           const auto &[ranks, program] = each;
           return !program.isBroken() &&
                  program.taps < uint64_t(ranks) * program.starts &&
                  !program.kin.excludes(successor->origin);
         });
}

bool LaunchGate::awaitsSurvivors() const {
  auto program = successor ? programs.find(successor->ranks) : programs.end();
  return program != programs.end() && program->second.lost > 0 &&
         program->second.attached == attached;
}

} // namespace ds
