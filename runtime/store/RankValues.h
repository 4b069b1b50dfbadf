// Each rank's own values of the attributes in which ranks differ. A step file
// keeps them, so that an operator reads there what it would have in the tap.
#pragma once

#include "runtime/model/Attributes.h"

namespace ds {

struct RankValue {
  int32_t rank = 0;
  Attribute attribute;
  DS_WIRE(rank, attribute)
};

/// By name and then rank. A value also holds for higher ranks, up to the next.
using RankValues = std::vector<RankValue>;

/// The dataset in /ds that has them, encoded.
inline constexpr const char *rankValuesName = "rank_attributes";

/// Sorts them, and leaves out each that only repeats the one before.
void condense(RankValues &values);
/// `common` with that rank's own values.
Attributes withOwnValues(const Attributes &common, const RankValues &values,
                         int32_t rank);

} // namespace ds
