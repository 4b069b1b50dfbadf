// A thin layer over HDF5's C API: handles that close, and errors as values.
// HDF5 is not thread-safe, so a process uses it from one thread at a time.
#pragma once

#include "runtime/model/Attributes.h"
#include "runtime/model/Grid.h"
#include "runtime/support/Files.h"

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
/// Counts as a call that failed.
void addFailure(std::string cause);

/// File access without locks, which many cluster file systems lack. Published
/// files never change, so nothing needs them.
Handle fileAccess();
/// For writing a step file, in the format of HDF5 1.8. That gives checksums to
/// all of its metadata, and so to attributes and compact datasets.
Handle checksummedAccess();

Handle makeFileInMemory();
/// The bytes of such a file, and the file that they are.
Bytes imageOf(hid_t file);
Handle openImage(ByteSpan image);

/// "cannot read `path`: `why`"
Error unreadable(const Path &path, const std::string &why);
/// For reading. It begins work.
Expected<Handle> openFile(const Path &path);
/// Whether there is anything at `path`, which starts with a slash.
bool exists(hid_t file, const std::string &path);
std::vector<std::string> listLinks(hid_t file, const std::string &group);
std::vector<std::string> listAttributes(hid_t owner);

/// Creation properties. Without times in it, a file's bytes depend on its
/// contents alone.
Handle timeless(hid_t propertyClass);
Handle makeGroup(hid_t parent, const std::string &name);
/// Makes the groups above `path` that are not there yet.
void makeParents(hid_t parent, const std::string &path);
/// It is compact if it is small, and otherwise sealed.
void writeDataset(hid_t parent, const std::string &name, hid_t type,
                  const std::vector<uint64_t> &shape, const void *data);
/// A list of names, or other short texts.
void writeNames(hid_t parent, const std::string &name,
                const std::vector<std::string> &names);
/// None if there is no such dataset.
std::vector<std::string> readNames(hid_t file, const std::string &path);

/// Gives a dataset the attribute `checksum`, of what it holds now.
void seal(hid_t dataset);
/// Adds a failure if the dataset has such an attribute, and has changed.
void checkSeal(hid_t dataset);
/// The same for all that is in a group, at any depth.
void checkSeals(hid_t file, const std::string &group);
/// Checks its seal, and reads it. False on failure.
bool readDataset(hid_t dataset, hid_t type, void *to);
/// Characters are stored as one string, and a single number as a scalar.
void writeAttribute(hid_t owner, Attribute attribute);
void writeAttribute(hid_t owner, const std::string &name, int64_t value);
void writeAttribute(hid_t owner, const std::string &name,
                    const std::string &text);

Handle typeFor(ScalarType type);
/// The type in which to read values without converting enums or characters.
Handle nativeType(hid_t stored, ScalarType type);
/// Absent for anything but integers, floats and single characters.
std::optional<ScalarType> scalarTypeOf(hid_t type);
Handle stringType(size_t sizeBytes);

/// A scalar if `shape` is empty.
Handle spaceFor(const std::vector<uint64_t> &shape);
std::vector<uint64_t> shapeOf(hid_t space);
/// The shape of `box`, for memory that holds just that.
Handle spaceFor(const Patch &box);
/// The dataset's space, with `box` selected.
Handle select(hid_t dataset, const Patch &box);
/// Packed, and unchecked: fields are read through a StepReader.
bool readBox(hid_t dataset, hid_t type, const Patch &box, void *to);

/// A whole dataset, flat.
template <class Row>
std::vector<Row> readTable(hid_t file, const std::string &path, hid_t type) {
  Handle dataset(H5Dopen2(file, path.c_str(), H5P_DEFAULT));
  std::vector<Row> rows(std::max<hssize_t>(
      H5Sget_simple_extent_npoints(Handle(H5Dget_space(dataset))), 0));
  if (!rows.empty())
    readDataset(dataset, type, rows.data());
  return rows;
}

/// One row of /ds/blocks.
struct BlockRow {
  int64_t rank = 0, seen = 0, kept = 0, offset = 0;
  DS_WIRE(rank, seen, kept, offset)
};
Handle blockRowType();

} // namespace ds::hdf5
