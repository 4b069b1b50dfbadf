// What a manager and a worker tell each other, on the worker's standard input
// and output: the one way that every launcher leaves open.
#pragma once

#include "runtime/pipeline/collective/Task.h"
#include "runtime/plan/Graph.h"

namespace ds {

/// The first message to a worker. None of it is on its command line, which a
/// launcher may hand to a shell.
struct WorkerSetup {
  std::string output, run;
  std::string folder; ///< To work in.
  Stage stage;
  /// For a program, the words that make an MPI job of it.
  std::vector<std::string> launcher;
  DS_WIRE(output, run, folder, stage, launcher)
};

struct WorkItem {
  int64_t step = -1; ///< If negative, the worker is to end.
  std::string carry;
  DS_WIRE(step, carry)
};

/// The answer to a WorkerSetup, and to each WorkItem.
struct WorkResult {
  std::string failure; ///< Empty on success.
  bool lacksInput = false;
  /// It stands for the step, though that has been done in no file here.
  note::Published summary;
  std::vector<StoredStep> files;
  std::vector<std::string> signals;
  std::string carry; ///< In hexadecimal.
  DS_WIRE(failure, lacksInput, summary, files, signals, carry)
};

std::string toHex(ByteSpan bytes);
Bytes fromHex(std::string_view text);

/// Lines that can be told from whatever a launcher prints around them.
std::string toMessageLines(ByteSpan message);

class MessageReader {
public:
  explicit MessageReader(int descriptor) : descriptor(descriptor) {}

  /// Reads once. False at the end, or on an error.
  bool fill();
  /// Other lines on the way are passed on to standard error.
  std::optional<Bytes> next();

private:
  int descriptor;
  std::string buffer;
  Bytes message; ///< So far.
};

} // namespace ds
