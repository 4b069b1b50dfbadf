#include "runtime/jit/Survey.h"

#include "abi/KernelAbi.h"
#include "runtime/support/Lists.h"

#include <algorithm>
#include <cmath>
#include <set>

namespace ds {
namespace {

/// Each repeats the tests of those before it.
constexpr size_t mostLevels = 3;
/// A change must cut the cost to this share.
constexpr double clearGain = 0.85;

// In instructions, which Zen 3 runs at some 8 a nanosecond in these loops.
constexpr double streamedByte = 0.4, scatteredLine = 50;
/// To list a group, and for a tile to wait until its survivors' lines are in.
constexpr double listing = 5, tileWait = 600;

} // namespace

class Survey::CostModel {
public:
  using Order = std::vector<size_t>; ///< Of conditions.

  CostModel(const Survey &survey, const Sweep &sweep, bool isClustered)
      : outcomes(survey.outcomes), sweep(sweep), isClustered(isClustered) {}

  /// For each group of the tile, on average.
  double costOf(const Order &order) const {
    Reading reading;
    double cost = 0, tests = 0, share = 1;
    for (size_t level = 0; level < order.size(); ++level) {
      const Effort &condition = sweep.conditions[order[level]];
      tests += double(condition.instructions);
      double left = shareLeft(std::span(order).first(level + 1));
      // A probe stops at once in a tile that is wanted.
      cost +=
          (isClustered ? (share - left) * tests : share * (tests + listing)) +
          costToRead(condition.fields, share, reading);
      share = left;
    }
    return cost + share * double(sweep.loop.instructions) +
           costToRead(sweep.loop.fields, share, reading);
  }

private:
  struct Reading {
    std::set<uint32_t> fields;
    std::set<uint64_t> structs; ///< By their strides.
  };

  double shareLeft(std::span<const size_t> order) const {
    size_t conditions = sweep.conditions.size(), left = 0;
    for (size_t first = 0; first < outcomes.size(); first += conditions) {
      uint16_t passed = UINT16_MAX;
      for (size_t condition : order)
        passed &= outcomes[first + condition];
      left += passed != 0;
    }
    return double(left * conditions) / double(outcomes.size());
  }

  /// Of those fields that have not been read, for that share of the groups.
  double costToRead(const FieldSet &fields, double share,
                    Reading &reading) const {
    double streamed = 0, scattered = 0;
    for (uint32_t index : fields) {
      const StridedField &each = sweep.layout[index];
      bool isMember = each.strideBytes > each.field.recordBytes();
      if (!reading.fields.insert(index).second ||
          (isMember && !reading.structs.insert(each.strideBytes).second))
        continue;
      double bytes = double(sweep.lanes *
                            std::min(each.strideBytes, abi::paddedStrideBytes));
      streamed += bytes * streamedByte;
      scattered += (bytes / columnAlignment + 0.5) * scatteredLine;
    }
    if (isClustered || share == 1 || streamed == 0)
      return share * streamed;
    return share * scattered + tileWait * sweep.lanes / abi::tileRecords;
  }

  const std::vector<uint16_t> &outcomes;
  const Sweep &sweep;
  const bool isClustered;
};

void Survey::addTile(const Sweep &sweep, std::span<const uint8_t> passed,
                     uint64_t records) {
  for (uint64_t first = 0; first + sweep.lanes <= records; first += sweep.lanes)
    for (size_t i = 0; i < sweep.conditions.size(); ++i)
      if (const uint8_t *mask = &passed[i * abi::tileRecords + first];
          sweep.lanes > abi::lanes)
        outcomes.push_back(mask[0] | mask[1] << 8);
      else
        outcomes.push_back(*mask);
}

void Survey::add(const Survey &other) { appendAll(outcomes, other.outcomes); }

Sieve Survey::chooseSieve(const Sweep &sweep, bool isClustered) const {
  if (outcomes.empty())
    return {};
  CostModel model(*this, sweep, isClustered);
  // Two conditions may pay together where neither does alone.
  CostModel::Order order, best;
  double leastCost = model.costOf(best);
  while (order.size() < std::min(mostLevels, sweep.conditions.size())) {
    std::pair next(HUGE_VAL, size_t{0});
    for (size_t i = 0; i < sweep.conditions.size(); ++i) {
      if (std::ranges::count(order, i) > 0)
        continue;
      order.push_back(i);
      next = std::min(next, {model.costOf(order), i});
      order.pop_back();
    }
    order.push_back(next.second);
    if (next.first < clearGain * leastCost) {
      leastCost = next.first;
      best = order;
    }
  }

  CostModel::Order own;
  for (const FieldSet &fields : sweep.sieve)
    if (auto found =
            std::ranges::find(sweep.conditions, fields, &Effort::fields);
        found != sweep.conditions.end())
      own.push_back(found - sweep.conditions.begin());
  if (!own.empty() && model.costOf(own) < model.costOf({}) &&
      clearGain * model.costOf(own) < leastCost)
    best = own;
  return transformed(best,
                     [&](size_t i) { return sweep.conditions[i].fields; });
}

} // namespace ds
