// The differential tests of a GPU. Each runs one seed, and prints what differs.
#pragma once

#include "runtime/model/Program.h"
#include "test/device/TestGpu.h"

namespace ds::test {

struct Tally {
  uint64_t programs = 0, onGpu = 0, faults = 0, kept = 0, binned = 0;
  uint64_t grids = 0, gridsOnGpu = 0, windowsOnGpu = 0, declined = 0,
           differences = 0;

  /// Unless the difference is empty.
  void report(uint64_t seed, const ServiceProgram &program,
              const std::string &difference);
};

/// Random operators and binnings of records, against the interpreter.
void checkRecords(uint64_t seed, Tally &tally);
/// Random patches, stencils, slices and boxes, against the host's kernel.
void checkGrids(uint64_t seed, Tally &tally);

} // namespace ds::test
