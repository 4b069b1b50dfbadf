// Follows a log of notes while its writer adds to it.
#pragma once

#include "runtime/journal/Notes.h"
#include "runtime/support/Files.h"

namespace ds {

/// The notes from `offset` on, which then moves past the last of them. A log
/// that cannot be read has none yet.
std::vector<note::Note> readNewNotes(const Path &path, uint64_t &offset);

} // namespace ds
