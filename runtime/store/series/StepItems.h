// A step file as a flat list of its datasets and attributes, which is how a
// series takes a step in and gives it back. All its ranks become one.
#pragma once

#include "runtime/store/Hdf5.h"
#include "runtime/store/read/InputFile.h"

namespace ds {

struct Item {
  enum class Role : uint8_t {
    Field,
    Feature,
    Param,
    Attribute, ///< The application's.
    Count,     ///< Anything else that may differ from step to step.
    Label,     ///< What changes only with the run, the version or the place.
    Last = Label
  };

  Role role = Role::Label;
  /// From the root. That of an attribute starts with its owner's.
  std::string path;
  bool isAttribute = false;
  ScalarType type = ScalarType::F64;
  std::vector<uint64_t> shape; ///< Of text, the last is a string's width.
  Bytes value;
  DS_WIRE(role, path, isAttribute, type, shape, value)

  uint64_t sizeBytes() const;
  /// The same but for its value.
  bool isLike(const Item &other) const;
  Attribute asAttribute() const;
};

/// The features, params and other datasets under /ds/operators. HDF5 keeps the
/// failure, if there is one.
std::vector<Item> readOperatorItems(hid_t file);
/// Those, and the application's attributes.
Expected<std::vector<Item>> readSmallItems(const InputFile &file);
/// All of a complete step.
Expected<std::vector<Item>> readItems(const InputFile &file);

/// Writes an attribute on the longest start of its path that is in the file.
void writeItem(hid_t file, const Item &item);
/// Makes an empty file a step file.
void writeItems(hid_t file, int64_t step, const std::vector<Item> &items);

/// A dataset's type and shape, in which a string is one element.
hdf5::Handle datasetTypeOf(const Item &item);
std::vector<uint64_t> datasetShapeOf(const Item &item);

} // namespace ds
