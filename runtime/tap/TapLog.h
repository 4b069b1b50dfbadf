// A tap's log, and the last resorts for when the output folder's disk is full,
// or the folder is gone.
#pragma once

#include "runtime/journal/FolderAnchor.h"
#include "runtime/journal/Log.h"
#include "runtime/support/Clock.h"

namespace ds {

/// A batch system sets one of these.
inline constexpr std::array batchJobVariables = {"SLURM_JOB_ID", "PBS_JOBID",
                                                 "LSB_JOBID"};

class TapLog {
public:
  /// It belongs to no run until join(). `job` is that of its `ds run`, if any.
  /// An empty `rescueFolder` means the default.
  TapLog(const OutputFolder &output, const std::string &job, int32_t rank,
         int32_t ranks, const Path &rescueFolder);

  /// As LogWriter's, for a block or a note.
  auto append(const auto &record, bool sync)
      -> decltype(LogWriter("").append(record, sync)) {
    Status placed = keepInPlace(/*isUrgent=*/false);
    if (!placed)
      return placed.error();
    return writer.append(record, sync);
  }
  /// For a block whose ds_end has already succeeded, so that it must not be
  /// lost. One thread at a time may call it.
  Status keep(const Block &block);
  /// Makes sure that what has been appended is where recovery will find it.
  Status flush(bool sync);
  void writeFooter() { writer.writeFooter(); }
  Status join(const std::string &joined);

  Path path() const { return writer.path(); }
  bool hasRescued() const { return rescue.has_value(); }
  /// Whether the output's path has stopped leading to this job's folder.
  bool hasLostItsFolder();

private:
  Status keepInPlace(bool isUrgent);
  Status openRescue(const Error &why);

  const int32_t rank;
  const Path linkName;
  const std::vector<Path> rescueFolders;
  size_t rescueNumber = 0; ///< The first of them that has not failed.
  LogWriter writer;
  std::optional<LogWriter> rescue;

  std::mutex mutex; ///< For the rest.
  const OutputFolder output;
  OutputFolder home; ///< Where the log is.
  const std::string job;
  std::string run;
  FolderAnchor anchor;
  std::optional<Instant> lastChecked;
};

} // namespace ds
