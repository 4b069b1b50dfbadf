// Tries what taps and stagers need of a host, and says what is wrong. Each
// function prints a line for each step, and returns whether all is well.
#pragma once

#include "runtime/config/Config.h"

#include <ostream>

namespace ds {

/// Reads through each of libfabric's providers on each interface. All is well
/// if the configured ones work, or where none is configured, any.
bool examineHost(const Config &config, std::ostream &out);

/// The memory limit, and the file system of the output folder.
bool examineResources(const Config &config, std::ostream &out);

/// Does what a tap on this host would, for each stager of the job that writes
/// to the configuration's output folder.
bool examineJob(const Config &config, std::ostream &out);

} // namespace ds
