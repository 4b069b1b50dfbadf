// `ds apply`: a chain of operators on stored data.
#pragma once

#include "runtime/config/Config.h"
#include "runtime/journal/Notes.h"
#include "runtime/mpi/Communicator.h"
#include "runtime/offline/ApplyInputs.h"

namespace ds {

struct ApplyRequest {
  /// If it has no name, it takes its last operator's.
  ServiceConfig service;
  InputRequest input;
  Path output;
  /// Told the bytes that this process has read, of all that it will.
  std::function<void(uint64_t doneBytes, uint64_t totalBytes)> onProgress;
  /// If set, each step is made as the step of its number here was, and
  /// `service` gives only a compression and perhaps a name.
  Path like;
  /// The run that the files are to name, if stages are to read them.
  std::string run;
  Path folder; ///< Where the operators' paths start, if not here.
};

struct ApplyResult {
  std::vector<note::Published> written;
  /// Steps that the same service had already made from the same input.
  uint64_t alreadyDone = 0;
  DS_WIRE(written, alreadyDone)
};

/// Mistakes that can be found without reading any data are found before any
/// file is written. Every member of the communicator gets the whole result.
Expected<ApplyResult> applyService(const ApplyRequest &request,
                                   const Communicator &comm);

} // namespace ds
