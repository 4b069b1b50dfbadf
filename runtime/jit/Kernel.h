// Links a compiled kernel into this process and runs it on a block.
#pragma once

#include "abi/Image.h"
#include "abi/KernelAbi.h"
#include "runtime/model/BlockInput.h"
#include "runtime/model/Features.h"
#include "runtime/model/Program.h"

#include <memory>

namespace ds {

class DeviceColumns;
class DeviceRun;
class TrackLookup;
class TrackStore;

/// The processor that this process runs on. $DS_CPU names a lesser one, such
/// as "x86-64" for the scalar path.
Target hostTarget();

/// A block as a kernel reads it.
struct KernelInput {
  int64_t step = 0;
  int32_t rank = 0;
  const BlockInput *block = nullptr; ///< In the kernel's layout.
  Progress progress;
  unsigned threads = 1; ///< The most to use; the results do not depend on it.
  TrackStore *tracks = nullptr; ///< If a service has `track`.
  /// A service fails if all the newly tracked records would take more.
  uint64_t mostArrivalBytes = UINT64_MAX;
  /// Services fail rather than write more of their records than this.
  uint64_t roomBytes = UINT64_MAX;
  /// If null, the fields on a GPU are copied to the host. If it fails, all the
  /// results are void.
  DeviceRun *device = nullptr;
};

/// Is given each output field's next records, while they are in the cache.
using TileTaker =
    std::function<void(std::span<const std::byte *const>, uint64_t count)>;

struct ServiceCall {
  const ParamSet *params = nullptr;
  /// One for each output field: aligned to columnAlignment, with room for
  /// maxKept() records, rounded up to the same.
  std::vector<std::byte *> columns;
  TileTaker takeTile; ///< In place of `columns`.
  /// For a reduction that scatters: its rows, and what numbersOf() its bins.
  abi::Table *table = nullptr;
  std::vector<double> bins;
  TrackLookup *lookup = nullptr;
  std::optional<Error> refusal; ///< It has failed before it began.
  bool takesRoom = false;       ///< Its `columns` count against the input's.
  /// Keeps `columns` alive. If there is one, a GPU may pin their pages.
  std::shared_ptr<const void> memory;
  /// In place of `takeTile`, if the output is made on a GPU.
  std::function<void(DeviceColumns &)> takeFromDevice;
  bool keepsOnDevice = false; ///< That wants all of it, until the step ends.
};

struct ServiceResult {
  uint64_t kept = 0;
  std::vector<uint64_t> checksums; ///< Of each column's `kept` records.
  FeatureSet features;
  /// A fault or a missing attribute, naming file, line, rank, step and record.
  /// The rest of this result is then void; other services are unaffected.
  std::optional<Error> fault;
  std::optional<Pattern> pattern; ///< Of what its first sweep kept.
  Sieve sieve;                    ///< For that sweep.
};

/// Immutable once loaded, so any thread may run it. Frees its code when the
/// last owner lets go.
class Kernel {
public:
  /// `image` is what compileKernel returned.
  static Expected<std::shared_ptr<const Kernel>> load(ByteSpan image);
  virtual ~Kernel() = default;

  /// Services are numbered as in the KernelRequest.
  virtual const std::vector<Field> &outputFields(size_t service) const = 0;
  virtual const Projection &projection(size_t service) const = 0;
  virtual uint64_t maxKept(size_t service, uint64_t count) const = 0;
  /// False if other values than these were folded into the code.
  virtual bool accepts(size_t service, const ParamSet &params) const = 0;
  /// Null unless it has code for a GPU.
  virtual const DeviceCode *deviceCode() const { return nullptr; }

  virtual std::vector<ServiceResult>
  run(const KernelInput &input, std::span<const ServiceCall> calls) const = 0;
};

} // namespace ds
