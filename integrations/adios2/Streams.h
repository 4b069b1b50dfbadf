// Taps and streams outlive engines, since many applications open a new file for
// each output.
#pragma once

#include "Options.h"

#include <ds/tap.h>
#include <memory>

namespace ds::adios {

struct Stream {
  ds_stream *handle = nullptr;
  int64_t nextStep = 0;
  bool written = false, inUse = false;
};

/// No other engine gets the stream until the last copy of the result is gone.
std::shared_ptr<Stream> leaseStream(int rank, int ranks,
                                    const Options &options);

} // namespace ds::adios
