// gpu-differential FIRST-SEED PROGRAMS
//
// Runs random programs on a GPU, or on the stand-in for one, and prints each
// difference. To find the seed of a crash, set DS_TRACE_SEEDS.
#include "test/device/check/Checks.h"

#include <iostream>

void ds::test::Tally::report(uint64_t seed, const ServiceProgram &program,
                             const std::string &difference) {
  if (difference.empty())
    return;
  ++differences;
  std::cout << "seed " << seed << ": " << difference << "\n";
  for (const OperatorSource &op : program.operators)
    std::cout << op.file.text << "\n";
  std::cout << program.slice.spelling() << "\n"
            << program.reduction.spelling() << "\n"
            << std::flush;
}

int main(int argc, char **argv) try {
  if (argc != 3) {
    std::cerr << "usage: gpu-differential FIRST-SEED PROGRAMS\n";
    return 2;
  }
  ds::test::startGpu();
  ds::test::Tally tally;
  for (uint64_t seed = std::stoull(argv[1]);
       tally.programs < std::stoull(argv[2]); ++seed) {
    if (std::getenv("DS_TRACE_SEEDS"))
      std::cerr << "seed " << seed << "\n";
    ds::test::checkRecords(seed, tally);
    ds::test::checkGrids(seed, tally);
  }
  std::cout << tally.programs << " programs (" << tally.onGpu
            << " on the GPU), " << tally.faults << " faults, " << tally.kept
            << " records kept, " << tally.binned << " binned; " << tally.grids
            << " services on grids (" << tally.gridsOnGpu << " on the GPU), "
            << tally.windowsOnGpu << " grids in its windows; " << tally.declined
            << " runs declined: " << tally.differences << " differences\n";
  bool hasTriedAll = tally.binned > 0 && tally.windowsOnGpu > 0 &&
                     2 * tally.onGpu > tally.programs &&
                     2 * tally.gridsOnGpu > tally.grids;
  if (!hasTriedAll)
    std::cout << "Too little of that ran on the GPU to show that it works.\n";
  return tally.differences == 0 && hasTriedAll ? 0 : 1;
} catch (const std::exception &error) {
  std::cerr << error.what() << "\n";
  return 1;
}
