#include "runtime/stager/group/Reductions.h"

#include "runtime/support/Lists.h"
#include "runtime/support/Text.h"

#include <numeric>

namespace ds {
namespace {

/// MPI counts a message's bytes in an int.
constexpr uint64_t maxReducedBytes = 2'000'000'000;

void absorb(stager_group::Contribution &sum, stager_group::Contribution term) {
  sum.ranks += term.ranks;
  appendAll(sum.features, std::move(term.features));
  appendAll(sum.outlines, std::move(term.outlines));
  if (!sum.failure)
    sum.failure = std::move(term.failure);
  sum.mustKeep |= term.mustKeep;
  sum.hasBlocks |= term.hasBlocks;
  sum.isInMemory &= term.isInMemory;
  sum.heldBytes = std::max(sum.heldBytes, term.heldBytes);
}

} // namespace

void Reductions::count(const stager_group::Count &counted) {
  auto &[byStager, totals] = counts[counted.stream];
  byStager.resize(treeRank.count);
  stager_group::Count old = std::exchange(byStager[counted.stager], counted);
  totals[old.ranks] -= old.own;
  int64_t total = totals[counted.ranks] += counted.own;
  if (total > counted.ranks)
    effects.tell(0, stager_group::Stall{counted.stream, 0,
                                        "a rank has opened " +
                                            quote(counted.stream) +
                                            " at two stagers"});
  if (total != counted.ranks || counted.own == 0)
    return;
  stager_group::MemberCount memberCount{counted.stream, counted.ranks};
  for (const stager_group::Count &each : byStager)
    memberCount.byStager.push_back(each.ranks == counted.ranks ? each.own : 0);
  effects.tell(0, std::move(memberCount));
}

void Reductions::noteMemberCount(const stager_group::MemberCount &memberCount) {
  ranksInBranch[memberCount.stream] =
      std::reduce(memberCount.byStager.begin() + treeRank.own,
                  memberCount.byStager.begin() + treeRank.branchEnd());
}

bool Reductions::recount(const stager_group::Recount &wanted) {
  if (wanted.recounts != recounts[wanted.stream])
    return false;
  ++recounts[wanted.stream];
  awaitingRecount.erase(wanted.stream);
  std::erase_if(sums, [&](const auto &each) {
    return each.second.round == stager_group::Round::Offered &&
           each.second.id.stream == wanted.stream;
  });
  return true;
}

std::optional<stager_group::Contribution>
Reductions::add(stager_group::Contribution report) {
  if (report.round == stager_group::Round::Offered &&
      (report.recounts != recounts[report.id.stream] ||
       awaitingRecount.contains(report.id.stream)))
    return std::nullopt;
  auto [entry, isFirst] = sums.try_emplace({report.round, report.id});
  stager_group::Contribution &sum = entry->second;
  if (isFirst) {
    sum = std::move(report);
  } else if (report.step == sum.step) {
    absorb(sum, std::move(report));
  } else {
    awaitingRecount.insert(sum.id.stream);
    effects.tell(0, stager_group::Recount{sum.id.stream,
                                          std::min(sum.step, report.step),
                                          sum.recounts});
  }
  if (treeRank.branchEnd() > treeRank.own + 1 &&
      sum.ranks < ranksInBranch.at(sum.id.stream))
    return std::nullopt;
  stager_group::Contribution whole = std::move(sums.extract(entry).mapped());
  condense(whole.features);
  if (treeRank.isLead())
    return whole;
  uint64_t reducedBytes = 0;
  for (const Outline &outline : whole.outlines)
    reducedBytes += outline.reduced.sizeBytes();
  if (reducedBytes > maxReducedBytes) {
    whole.outlines.clear();
    whole.failure = "in step " + std::to_string(whole.step) +
                    ", a stager's share of the reduction takes " +
                    formatBytes(reducedBytes) + ", and at most " +
                    formatBytes(maxReducedBytes) +
                    " can pass between stagers; use one stager";
  }
  effects.tell(treeRank.parent(), std::move(whole));
  return std::nullopt;
}

} // namespace ds
