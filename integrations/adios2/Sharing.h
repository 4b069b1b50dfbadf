// In ADIOS2, one rank may define an attribute for all, and a rank with no data
// of a variable need not put it. A tap must be told both on every rank.
#pragma once

#include "Contents.h"
#include "Internals.h"

namespace ds::adios {

/// What any rank has: attributes of variables and groups, and the variables
/// that are records or grids, each with one empty block. Where ranks differ, it
/// is the lowest one's. Collective.
Contents describeAllRanks(const Contents &own, const Communicator &ranks);

} // namespace ds::adios
