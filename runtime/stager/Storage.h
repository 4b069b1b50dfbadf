// What a stager writes: step files, its log and the run's journal.
#pragma once

#include "runtime/format/Log.h"
#include "runtime/pipeline/ServiceRunner.h"

namespace ds {

/// Any thread may record(); one thread makes the other calls.
class Storage {
public:
  Storage(OutputFolder output, std::string run, ServiceRunner &runner);

  /// Prints a failure as well as returning it.
  Status record(const note::Note &entry, bool sync = false);
  bool publish(const ServiceStep &step);
  /// Returns the copy in the log, which takes none of the stager's memory.
  Expected<BlockRef> log(const Block &block, bool sync);
  void closeLog(bool keep);

private:
  OutputFolder output;
  std::string run;
  ServiceRunner &runner;
  LogWriter journal;
  std::optional<LogWriter> blockLog;
};

} // namespace ds
