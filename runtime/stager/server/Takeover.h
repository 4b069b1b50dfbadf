// Readies a run whose stagers have ended for the next ones.
#pragma once

#include "runtime/journal/OutputFolder.h"
#include "runtime/net/Messages.h"
#include "runtime/support/Clock.h"

namespace ds {

/// The newest run, if some rank is still writing its log.
std::optional<std::string> findOrphanedRun(const OutputFolder &output);

/// A stager keeps its journal locked and leased for as long as it lives.
Status awaitOldStagers(const Path &runFolder, Instant deadline);

/// For the lead, before any stager reads the journal. It waits up to `patience`
/// for the last stagers to be gone.
Status takeOverRun(const OutputFolder &output, const std::string &run,
                   Milliseconds patience);

/// By its name, to the second.
Milliseconds ageOfRun(const std::string &run);

/// An offer for each block that a stager of the run has logged.
std::vector<message::Offer> blocksLeftByStagers(const OutputFolder &output,
                                                const std::string &run);

} // namespace ds
