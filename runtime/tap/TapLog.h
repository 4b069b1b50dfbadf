// A tap's log, and the last resort for when the output folder's disk is full.
#pragma once

#include "runtime/format/Log.h"
#include "runtime/format/OutputFolder.h"

namespace ds {

class TapLog : public LogWriter {
public:
  /// With an empty `rescueFolder`, $TMPDIR or /tmp.
  TapLog(const OutputFolder &output, const std::string &run, int32_t rank,
         const Path &rescueFolder);

  /// For a block whose ds_end has already succeeded, so that it must not be
  /// lost. One thread at a time may call it.
  Status keep(const Block &block);
  bool hasRescued() const { return rescue.has_value(); }

private:
  Status openRescue(const Error &why);

  int32_t rank;
  Path linkName, rescueFolder;
  std::optional<LogWriter> rescue;
};

} // namespace ds
