// openPMD's `particlePatches`: boxes in space, each with the run of a species'
// records that lie in it. A filter changes those runs, so they are counted
// anew.
#pragma once

#include "runtime/store/export/Quantities.h"

namespace ds {

struct ParticlePatches {
  /// Absent if the application wrote none, or the service did not keep them.
  /// There is a patch for each rank: the box that it put, if each rank put one
  /// that holds all its records, and otherwise the box around those.
  static std::optional<ParticlePatches> of(const StepContents &step,
                                           const Species &species);

  /// Along one component of the position.
  struct Side {
    std::string label;
    /// The application's, if its boxes hold.
    std::optional<Column> givenOffset, givenExtent;
    /// Otherwise these, in SI units.
    std::vector<double> offset, extent;
  };

  std::vector<uint64_t> firstRecords, counts;
  std::vector<Side> sides;
};

} // namespace ds
