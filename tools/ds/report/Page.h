// `ds report`: one HTML page, which holds its data, style and script.
#pragma once

#include "runtime/journal/OutputFolder.h"

namespace ds {

/// Returns what could not be read, which the page lists too. Features are drawn
/// from about `samples` of each service's files.
Expected<std::vector<Error>> writeReport(const OutputFolder &output,
                                         const Path &path, size_t samples);

} // namespace ds
