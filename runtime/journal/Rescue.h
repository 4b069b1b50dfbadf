// How recovery finds a log that had to go outside the output folder: by a link,
// or, when the disk has no inode or block left for one, by a line in a file
// that is there already.
#pragma once

#include "runtime/journal/OutputFolder.h"

namespace ds {

/// Makes that file and sets blocks aside for it, while there is room.
void prepareForRescues(const OutputFolder &output);

/// Leads from `link`, among the logs of `output`, to `log`. False if recovery
/// will not find it.
bool announceRescue(const OutputFolder &output, const Path &link,
                    const Path &log);

/// Makes the links that could not be made at the time. Reports and returns
/// those that it cannot make either.
std::vector<Path> linkRescuedLogs(const OutputFolder &output);

} // namespace ds
