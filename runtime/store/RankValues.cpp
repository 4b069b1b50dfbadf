#include "runtime/store/RankValues.h"

#include "runtime/support/Lists.h"

#include <algorithm>

namespace ds {
namespace {

using NameAndRank = std::pair<std::string_view, int32_t>;

NameAndRank nameAndRank(const RankValue &value) {
  return {value.attribute.name, value.rank};
}

} // namespace

void condense(RankValues &values) {
  std::ranges::sort(values, {}, nameAndRank);
  values.erase(std::ranges::unique(values, {}, &RankValue::attribute).begin(),
               values.end());
}

Attributes withOwnValues(const Attributes &common, const RankValues &values,
                         int32_t rank) {
  std::vector<Attribute> own;
  for (auto first = values.begin(); first != values.end();) {
    auto after = [&](int32_t last) {
      return std::ranges::upper_bound(first + 1, values.end(),
                                      NameAndRank(first->attribute.name, last),
                                      {}, nameAndRank);
    };
    own.push_back(std::prev(after(rank))->attribute);
    first = after(INT32_MAX);
  }
  if (own.empty())
    return common;
  appendAll(own, common.all());
  return Attributes(std::move(own));
}

} // namespace ds
