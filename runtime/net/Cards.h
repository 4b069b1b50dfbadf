// Which of a host's network cards to use, and with what key. Private to this
// folder.
#pragma once

#include <rdma/fabric.h>
#include <span>

namespace ds {

/// `offers` has one for each card. A host's processes take the cards that are
/// nearest to their cores, in turn.
fi_info &chooseCard(std::span<fi_info *const> offers);

/// On Slingshot, only endpoints of one virtual network (VNI) reach each other.
/// libfabric takes the job step's, and stagers are another step; so this takes
/// the job's, if the launcher has given one.
void joinJobsNetwork(fi_info &offer);

} // namespace ds
