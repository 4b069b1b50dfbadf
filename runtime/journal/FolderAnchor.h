// An output folder can be moved or removed while its job runs, and another job
// can then make one of the same name. A path alone would lead into that.
#pragma once

#include "runtime/journal/OutputFolder.h"

namespace ds {

/// Whether `path` leads nowhere, or to another file than the open one. A file
/// server's passing error is no sign of either.
bool isDisplaced(int file, const Path &path);

/// Holds on to a run's folder.
class FolderAnchor {
public:
  /// With an empty `run`, for a tap that belongs to none.
  FolderAnchor(OutputFolder output, std::string run);

  /// Whether the path still leads to the run's folder.
  bool holds() const;
  /// For when it does not: the folder where it has been moved to. If it was
  /// removed, a new one beside its place, with a copy of the journal.
  Expected<OutputFolder> follow() const;
  /// "the output folder 'out' has been moved or removed"
  std::string describeLoss() const;

private:
  Path anchorIn(const OutputFolder &folder) const;
  std::optional<OutputFolder> whereMoved() const;

  OutputFolder output;
  std::string run;
  FileDescriptor anchor;
};

/// From now on this process exits, as if killed, when it finds that the path no
/// longer leads to the run's folder. makeFolders() looks, so no file is begun
/// in another.
void guardFolder(const OutputFolder &output, const std::string &run);
void checkGuardedFolder();

} // namespace ds
