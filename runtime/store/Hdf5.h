// A thin layer over HDF5's C API: handles that close, and errors as values.
// HDF5 is not thread-safe, so a process uses it from one thread at a time.
#pragma once

#include "runtime/format/Schema.h"

#include <hdf5.h>

namespace ds::hdf5 {

class Handle {
public:
  /// Takes what an HDF5 call returned, which may be a failure.
  explicit Handle(hid_t id = H5I_INVALID_HID) : id(id) {}
  Handle(Handle &&other) noexcept
      : id(std::exchange(other.id, H5I_INVALID_HID)) {}
  Handle &operator=(Handle other) noexcept {
    std::swap(id, other.id);
    return *this;
  }
  ~Handle();

  bool valid() const { return id >= 0; }
  operator hid_t() const { return id; }

private:
  hid_t id;
};

/// Sends HDF5's errors to takeFailure() and not to stderr, and forgets any
/// that are there. Call it before each piece of work.
void beginWork();
/// The cause of the first call that failed since beginWork(), if one did.
std::optional<std::string> takeFailure();

/// File access without locks, which many cluster file systems lack. Published
/// files never change, so nothing needs them.
Handle fileAccess();

Handle typeFor(ScalarType type);
/// Absent for anything but integers, floats and single characters.
std::optional<ScalarType> scalarTypeOf(hid_t type);
Handle stringType(size_t sizeBytes);

/// A scalar if `shape` is empty.
Handle spaceFor(const std::vector<uint64_t> &shape);
std::vector<uint64_t> shapeOf(hid_t space);
/// The dataset's space, with `count` rows from `first` selected.
Handle selectRows(hid_t dataset, uint64_t first, uint64_t count);

/// One row of /ds/blocks.
struct BlockRow {
  int64_t rank = 0, seen = 0, kept = 0, offset = 0;
};
Handle blockRowType();

} // namespace ds::hdf5
