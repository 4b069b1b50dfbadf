// The index of an output folder: an entry for each step file, so that listings
// and queries need not open them. It holds nothing that the files do not.
#pragma once

#include "runtime/model/BlockInput.h"
#include "runtime/model/StepEntry.h"
#include "runtime/store/read/InputFile.h"
#include "runtime/store/write/StepFile.h"

#include <map>
#include <set>

namespace ds {

/// The ranks' checksums as the digits of one number, modulo 2^64, so that
/// stagers can each take some ranks and the results be joined.
struct ChecksumChain {
  static constexpr uint64_t radix = 0x9e3779b97f4a7c15;

  uint64_t value = 0, scale = 1;
  DS_WIRE(value, scale)

  void append(const ChecksumChain &next) {
    *this = {value * next.scale + next.value, scale * next.scale};
  }
};

/// Adds a rank's elements to `ranges`.
ChecksumChain addElements(FieldRanges &ranges,
                          const AssembledField::Share &share, ByteSpan missing);

/// Those of a field to which another is added, as a position's offset is. They
/// are unpacked already. Absent for any other field.
std::optional<FieldRanges> rangesOfSum(const BlockInput &block, size_t field);

FileStamp stampOf(const Path &path);
/// With its parts; 0 if it is not there.
uint64_t bytesOnDisk(const Path &stepFile);

/// An entry for `field`, in which nothing has been seen yet.
FieldEntry startEntry(const StoredField &field);
/// Sorts the fields, unpacks their ranges, and takes those of the step's own
/// attributes that queries can use.
void finishEntry(StepEntry &entry, const Attributes &attributes);

/// Describes a step file by reading all of it, in bounded memory.
Expected<StepEntry> describeStepFile(const std::string &service,
                                     const InputFile &file);

struct StepFileName {
  std::string service;
  int64_t step = 0;
  auto operator<=>(const StepFileName &) const = default;
};

/// The steps that are there now, in files or in series, in order.
Expected<std::vector<StepFileName>> findStepFiles(const OutputFolder &output);

/// The last entry for each file, which may have changed or gone since.
std::map<StepFileName, StepEntry> readIndex(const OutputFolder &output);

/// For files that others are to replace. Hold the folder's lock.
Status dropFromIndex(const Path &path, const std::string &service,
                     const std::vector<int64_t> &steps);

/// Makes that do nothing in this process, which works beside the index's
/// writer.
void leaveIndexAlone();

struct Catalog {
  std::vector<StepEntry> steps; ///< By service, then step.
  /// The files that the index lacked, and that had to be read.
  uint64_t filesRead = 0;
  std::vector<Error> unreadable;
  /// The names among `steps` that are no service's, but a stream's in logs.
  std::set<std::string> streams;

  /// Adds the steps that are in logs and in no file. A stream's step is in a
  /// file once each service that it is owed to has one, with all that the logs
  /// could give it.
  void addLoggedSteps(const OutputFolder &output);
  /// Fails if there is no such service.
  Status keepOnly(const std::string &service);
};

enum class UpdateIndex : bool { No, Yes };

/// Describes every step file. To update the index, hold the folder's lock.
Expected<Catalog> readCatalog(const OutputFolder &output, UpdateIndex update);

} // namespace ds
