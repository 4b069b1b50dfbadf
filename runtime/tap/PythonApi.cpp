// What the Python package calls, beside the C API. No header declares it.

#include "runtime/support/Allocation.h"

extern "C" int ds_python_launched_rank(int *rank, int *ranks) {
  ds::LaunchedRank launched = ds::launchedRank();
  *rank = launched.rank;
  *ranks = launched.ranks;
  return 0;
}
