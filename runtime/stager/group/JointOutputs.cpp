#include "runtime/stager/group/JointOutputs.h"

namespace ds {
namespace {

stager_group::Contribution startContribution(stager_group::Round round,
                                             const OutputId &id,
                                             const ServiceStep &own) {
  stager_group::Contribution report{.round = round,
                                    .id = id,
                                    .step = own.step,
                                    .ranks = int32_t(own.blocks.size() +
                                                     own.missingRanks.size() +
                                                     own.ranksLeftOut.size()),
                                    .params = own.params,
                                    .nextParams = own.nextParams,
                                    .hasBlocks = !own.blocks.empty(),
                                    .placement = own.placement,
                                    .every = own.every};
  for (const BlockRef &block : own.blocks)
    report.features.push_back(
        {block->rank, 1, block->outputOf(*own.service)->features});
  for (const std::vector<int32_t> *absent :
       {&own.missingRanks, &own.ranksLeftOut})
    for (int32_t rank : *absent)
      report.features.push_back({rank});
  condense(report.features);
  return report;
}

/// A step with a block for each share of the features.
ServiceStep featuresOf(const stager_group::Contribution &sum,
                       const ServiceRef &service) {
  ServiceStep step{service, sum.step, sum.params, {}, {}, sum.nextParams};
  step.placement = sum.placement;
  step.every = sum.every;
  for (const FeatureShare &share : sum.features)
    if (sum.hasBlocks)
      step.blocks.push_back(std::make_shared<Block>(
          Block{.rank = share.firstRank,
                .parts = {{.service = service->storesWhole() ? ServiceKey()
                                                             : service->key,
                           .features = share.features}}}));
  return step;
}

} // namespace

void JointOutputs::specialize(const OutputId &id, const ServiceStep &own) {
  effects.tell(treeRank.own,
               startContribution(stager_group::Round::Features, id, own));
}

void JointOutputs::publish(const OutputId &id, ServiceStep own, bool mustKeep) {
  stager_group::Contribution report =
      startContribution(stager_group::Round::Outlines, id, own);
  report.mustKeep = mustKeep;
  bool isCheckpoint = own.service->keepLast > 0;
  shares[id] = std::move(own);
  // A restart from it would not write the steps before it again.
  if (isCheckpoint && memory)
    return memory->logUnread([this, report] { outline(report); });
  outline(std::move(report));
}

std::optional<ServiceStep> JointOutputs::shareOf(const OutputId &id) const {
  if (held.contains(id))
    return memory->held(id);
  return shares.contains(id) ? std::optional(shares.at(id)) : std::nullopt;
}

void JointOutputs::outlineByRank(const OutputId &id) {
  if (std::optional<ServiceStep> own = shareOf(id))
    outline(startContribution(stager_group::Round::OutlinesByRank, id, *own));
}

void JointOutputs::outline(stager_group::Contribution report) {
  bool byRank = report.round == stager_group::Round::OutlinesByRank;
  ServiceStep own = shareOf(report.id).value();
  bool isForMemory =
      own.service->storesInMemory && !byRank && own.missingRanks.empty();
  effects.outline(
      std::move(own), byRank,
      [this, report, isForMemory](Expected<std::vector<Outline>> made) mutable {
        if (made)
          report.outlines = std::move(*made);
        else
          report.failure = made.error().message;
        if (isForMemory && made)
          return hold(std::move(report));
        effects.tell(treeRank.own, std::move(report));
      });
}

void JointOutputs::hold(stager_group::Contribution report) {
  OutputId id = report.id;
  memory->hold(id, shares.at(id),
               [this, report = std::move(report)](
                   std::optional<uint64_t> sizeBytes) mutable {
                 report.isInMemory = sizeBytes.has_value();
                 report.heldBytes = sizeBytes.value_or(0);
                 if (sizeBytes) {
                   held.insert(report.id);
                   shares.erase(report.id);
                 }
                 effects.tell(treeRank.own, std::move(report));
               });
}

void JointOutputs::notePublished(const stager_group::Published &result) {
  if (held.contains(result.id))
    memory->hear(result);
  if (!result.isInMemory)
    held.erase(result.id);
  shares.erase(result.id);
}

void JointOutputs::write(stager_group::Write order) {
  effects.writeShare(
      shareOf(order.id).value(), std::move(order.place),
      [this, id = order.id](Expected<uint64_t> sizeBytes) {
        effects.tell(
            0, sizeBytes ? stager_group::Wrote{id, std::nullopt, *sizeBytes}
                         : stager_group::Wrote{id, sizeBytes.error().message});
      });
}

void JointOutputs::specializeAll(const stager_group::Contribution &sum,
                                 const ServiceRef &service,
                                 const ParamSet &latest) {
  ++specializing;
  effects.specialize(sum.id, featuresOf(sum, service), latest,
                     [this, id = sum.id](ParamSet params) {
                       --specializing;
                       effects.tell(
                           0, stager_group::Specialized{id, std::move(params)});
                     });
}

void JointOutputs::layOut(stager_group::Contribution sum,
                          const ServiceRef &service) {
  drafts[sum.id] = {sum.step, sum.mustKeep};
  if (sum.failure) {
    drafts[sum.id].written = Error{*sum.failure};
    return conclude(sum.id);
  }
  if (std::exchange(sum.isInMemory, false) && isShowing)
    return show(std::move(sum), service);
  effects.layOut(
      sum.id, featuresOf(sum, service),
      shareOf(sum.id).value_or(ServiceStep()).blocks, std::move(sum.outlines),
      sum.round == stager_group::Round::OutlinesByRank,
      [this, id = sum.id](StagerEffects::Places places) {
        if (!places)
          return effects.tell(
              0, stager_group::Reached{stager_group::Round::Outlines, id});
        Drafted &draft = drafts.at(id);
        if (*places)
          for (WritePlan &place : **places) {
            awaitingTurn.push_back({id, std::move(place)});
            ++draft.unwritten;
          }
        else
          draft.written = places->error();
        if (draft.unwritten == 0)
          conclude(id);
        giveTurns();
      });
}

void JointOutputs::show(stager_group::Contribution sum,
                        const ServiceRef &service) {
  auto kept = std::make_shared<stager_group::Contribution>(std::move(sum));
  memory->show(kept->id, featuresOf(*kept, service), kept->outlines,
               kept->heldBytes, [this, kept, service](bool isShown) {
                 if (!isShown || !isShowing)
                   return layOut(std::move(*kept), service);
                 OutputId id = kept->id;
                 drafts.erase(id);
                 effects.tell(0, stager_group::Published{
                                     id, std::exchange(kept->mustKeep, false),
                                     /*isInMemory=*/true});
                 shown[id] = {std::move(*kept), service};
               });
}

void JointOutputs::noteRead(const stager_group::Published &news) {
  if (!news.isInMemory)
    shown.erase(news.id);
  effects.tell(0, news);
}

void JointOutputs::stopShowing() {
  isShowing = false;
  for (auto &[id, step] : std::exchange(shown, {}))
    layOut(std::move(step.first), step.second);
}

void JointOutputs::giveTurns() {
  for (; freeTurns > 0 && !awaitingTurn.empty(); --freeTurns) {
    uint32_t stager = awaitingTurn.front().place.stager;
    effects.tell(stager, std::move(awaitingTurn.front()));
    awaitingTurn.pop_front();
  }
}

void JointOutputs::noteWritten(const stager_group::Wrote &wrote) {
  Drafted &draft = drafts.at(wrote.id);
  if (wrote.failure && draft.written)
    draft.written = Error{*wrote.failure};
  draft.ownFileBytes += wrote.ownFileBytes;
  if (--draft.unwritten == 0)
    conclude(wrote.id);
  ++freeTurns;
  giveTurns();
}

void JointOutputs::conclude(const OutputId &id) {
  const Drafted &draft = drafts.at(id);
  effects.conclude(
      id, draft.step, draft.written, draft.ownFileBytes,
      [this, id](bool succeeded) {
        bool mustKeep = drafts.extract(id).mapped().mustKeep;
        effects.tell(0, stager_group::Published{id, mustKeep || !succeeded});
      });
}

} // namespace ds
