// Finds what a service would cost in each place, by running it on a block.
#pragma once

#include "runtime/exec/ServiceRunner.h"
#include "runtime/sched/Placer.h"

namespace ds {

/// For each service that ran: the stager, each split in order, and the tap.
using Profile = std::map<ServiceKey, std::vector<PlaceCost>>;

Profile profileBlock(ServiceRunner &runner, const Block &block,
                     const std::vector<OwedService> &services);

} // namespace ds
