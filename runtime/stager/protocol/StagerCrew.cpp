// The part of StagerProtocol that hears from other stagers.

#include "runtime/stager/protocol/StagerProtocol.h"

namespace ds {

void StagerProtocol::hear(crew::Message incoming) {
  std::visit(
      [this]<class Message>(Message &held) {
        if constexpr (crew::isBroadcast<Message>)
          for (uint32_t child : seat.children())
            effects.tell(child, held);
        if constexpr (crew::isOneOf<Message, crew::Prepare, crew::Promise,
                                    crew::Outcome>)
          streamNamed(held.stream).planner.hear(held);
        else if constexpr (requires { this->handle(held); })
          this->handle(held);
      },
      incoming);
}

StagerProtocol::Step *StagerProtocol::findStep(const OutputId &id) {
  std::map<uint64_t, Step> &steps = streams.at(id.stream).steps;
  auto step = steps.find(id.ordinal);
  return step == steps.end() ? nullptr : &step->second;
}

void StagerProtocol::handle(crew::Census &census) {
  reductions.noteCensus(census);
  Stream &stream = streamNamed(census.stream);
  if (census.ranks != stream.planner.ranks() && !stream.planner.hasTaps())
    forgetHistory(stream, /*all=*/true);
  stream.planner.hear(census);
  stream.awake.merge(stream.parked);
}

void StagerProtocol::handle(crew::Report &report) {
  std::optional<crew::Report> sum = reductions.add(std::move(report));
  if (!sum)
    return;
  if (sum->round == crew::Round::Offered || sum->round == crew::Round::Ready)
    return effects.tell(0, crew::Reached{sum->round, sum->id, sum->step});
  const StreamPlanner &planner = streams.at(sum->id.stream).planner;
  ServiceKey key = sum->id.service;
  if (sum->round == crew::Round::Features)
    joint.specializeAll(std::move(*sum), planner.service(key),
                        planner.paramsToSpecialize(key));
  else
    joint.layOut(std::move(*sum), planner.service(key));
}

void StagerProtocol::handle(crew::Reached &reached) {
  const OutputId &id = reached.id;
  if (reached.round == crew::Round::Offered) {
    Stream &stream = streams.at(id.stream);
    // Where ranks have skipped steps, a later output may match by chance.
    if (id.ordinal == stream.wholeEnd)
      noteWhole(id.stream, stream, reached.step);
  } else if (reached.round == crew::Round::Outlines) {
    joint.outlineByRank(id);
  } else if (Step *step = findStep(id)) {
    step->tasks.at(id.service).progress = Progress::Cleared;
  }
}

void StagerProtocol::handle(crew::Stall &stall) {
  Stream &stream = streamNamed(stall.stream);
  stream.stalls.insert(stall.ordinal);
  if (stall.cutOff.empty())
    return;
  if (seat.isLead())
    effects.warn(stall.cutOff + ". The ranks now write logs");
  stream.planner.close(stall.cutOff);
}

void StagerProtocol::handle(crew::Specialized &result) {
  noteSpecialized(result.id, std::move(result.params));
}

void StagerProtocol::handle(crew::Published &result) {
  joint.forget(result.id);
  if (findStep(result.id))
    published(result.id, !result.mustKeep);
}

} // namespace ds
