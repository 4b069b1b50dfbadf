// What a file system allows.
#pragma once

#include "runtime/support/Files.h"

namespace ds {

/// Whether processes on any hosts may write different bytes of one file in
/// `folder`, which need not exist yet. NFS, for one, sends whole pages, so
/// hosts undo each other's writes. An unknown file system is taken to do so
/// too.
bool allowsSharedWrites(const Path &folder);

} // namespace ds
