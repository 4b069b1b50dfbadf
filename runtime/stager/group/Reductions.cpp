#include "runtime/stager/group/Reductions.h"

#include "runtime/support/Text.h"

#include <numeric>

namespace ds {
namespace {

void absorb(crew::Report &sum, crew::Report term) {
  sum.ranks += term.ranks;
  std::ranges::move(term.features, std::back_inserter(sum.features));
  std::ranges::move(term.outlines, std::back_inserter(sum.outlines));
  if (!sum.failure)
    sum.failure = std::move(term.failure);
  sum.mustKeep |= term.mustKeep;
  sum.hasBlocks |= term.hasBlocks;
}

} // namespace

void Reductions::count(const crew::Count &counted) {
  auto &[byStager, totals] = counts[counted.stream];
  byStager.resize(seat.count);
  crew::Count old = std::exchange(byStager[counted.stager], counted);
  totals[old.ranks] -= old.own;
  int64_t total = totals[counted.ranks] += counted.own;
  if (total > counted.ranks)
    effects.tell(0, crew::Stall{counted.stream, 0,
                                "a rank has opened " + quote(counted.stream) +
                                    " at two stagers"});
  if (total != counted.ranks || counted.own == 0)
    return;
  crew::Census census{counted.stream, counted.ranks};
  for (const crew::Count &each : byStager)
    census.byStager.push_back(each.ranks == counted.ranks ? each.own : 0);
  effects.tell(0, std::move(census));
}

void Reductions::noteCensus(const crew::Census &census) {
  ranksInBranch[census.stream] =
      std::reduce(census.byStager.begin() + seat.own,
                  census.byStager.begin() + seat.branchEnd());
}

bool Reductions::recount(const crew::Recount &wanted) {
  if (wanted.recounts != recounts[wanted.stream])
    return false;
  ++recounts[wanted.stream];
  awaitingRecount.erase(wanted.stream);
  std::erase_if(sums, [&](const auto &each) {
    return each.second.round == crew::Round::Offered &&
           each.second.id.stream == wanted.stream;
  });
  return true;
}

std::optional<crew::Report> Reductions::add(crew::Report report) {
  if (report.round == crew::Round::Offered &&
      (report.recounts != recounts[report.id.stream] ||
       awaitingRecount.contains(report.id.stream)))
    return std::nullopt;
  auto [entry, isFirst] = sums.try_emplace({report.round, report.id});
  crew::Report &sum = entry->second;
  if (isFirst) {
    sum = std::move(report);
  } else if (report.step == sum.step) {
    absorb(sum, std::move(report));
  } else {
    awaitingRecount.insert(sum.id.stream);
    effects.tell(0,
                 crew::Recount{sum.id.stream, std::min(sum.step, report.step),
                               sum.recounts});
  }
  if (seat.branchEnd() > seat.own + 1 &&
      sum.ranks < ranksInBranch.at(sum.id.stream))
    return std::nullopt;
  crew::Report whole = std::move(sums.extract(entry).mapped());
  condense(whole.features);
  if (seat.isLead())
    return whole;
  effects.tell(seat.parent(), std::move(whole));
  return std::nullopt;
}

} // namespace ds
