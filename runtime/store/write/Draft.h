// A step file on its way to its name. It appears whole or not at all, and
// replaces only an incomplete one, or one that a restart has set aside.
#pragma once

#include "runtime/journal/OutputFolder.h"
#include "runtime/model/Service.h"
#include "runtime/store/Hdf5.h"

namespace ds {

class Draft {
public:
  Draft(const OutputFolder &output, const Service &service, int64_t step,
        std::string run);

  using Writer = std::function<Status(hid_t file)>;
  Status create(const Writer &write) const;
  Status amend(const Writer &write) const;
  /// A file in the step's folder of parts, as the step file names it. A
  /// stager's own is called by its number.
  Path partName(const std::string &part) const;
  Status createPart(const std::string &name, const Writer &write) const;
  /// Or, if `written` is a failure, deletes what there is.
  Status publish(const Status &written, bool hasParts = false) const;

  Path path() const;
  Path folder() const { return stepFile.parent_path(); }

private:
  std::string service() const { return folder().filename(); }
  Status fill(const std::function<hid_t()> &open, const Writer &write) const;
  Status rename(bool hasParts) const;
  void removeParts(bool ofThisRun, bool ofOthers) const;

  OutputFolder output;
  Path stepFile;
  int64_t step;
  std::string run;
  bool sync, retires;
};

/// Beside a step file whose datasets are virtual.
Path partsFolder(Path stepFile);
std::string runOfPart(const Path &part);
/// Deletes the parts that the file, if there is one, does not map.
void removeUnusedParts(const Path &stepFile);

/// Deletes what writers that were killed left behind. Hold the folder's lock.
void removeDrafts(
    const OutputFolder &output,
    const std::function<bool(const std::string &service)> &hasWriters = {});

/// In /ds of a window's file: the steps that it sums.
inline constexpr const char *windowStepsName = "window";
/// Such a file may yet be made again, with more outputs.
bool isPartialWindow(const Path &path);

/// Fails if there is a file at `path` that may not be replaced.
Status checkReplaceable(const Path &path);

} // namespace ds
