// Taps and streams outlive engines, since many applications open a new file for
// each output.
#pragma once

#include "Series.h"

#include <ds/tap.h>
#include <memory>

namespace ds::adios {

struct Stream {
  Outlet outlet;
  Series series;
  int64_t nextStep = 0;
  bool written = false;
  /// The ranks tell each other what they lack, in every step.
  bool isCollective = false;
  size_t engines = 0;
};

/// No other engine gets the stream until the last copy of the result is gone,
/// unless it is another of openPMD-api's.
std::shared_ptr<Stream> leaseStream(int rank, int ranks,
                                    const Options &options);

} // namespace ds::adios
