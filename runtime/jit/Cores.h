// The cores that a rank's kernel may use.
#pragma once

#include <sched.h>

namespace ds {

/// A new thread inherits its maker's cores. OpenMP often binds that thread to
/// one, and then the rank's others are found in those of its other threads.
cpu_set_t findCores(unsigned wanted);

/// As many as the rank is bound to, as $OMP_NUM_THREADS allows, and as are its
/// share of the host. `ranks` are taken to be on this host, unless the launcher
/// says how many are. Only the first call looks.
unsigned ownThreads(int ranks);

} // namespace ds
