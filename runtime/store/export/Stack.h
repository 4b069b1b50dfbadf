// A dataset that grows with each step of a series.
#pragma once

#include "runtime/store/Hdf5.h"

namespace ds {

class Stack {
public:
  /// `row` is the shape of an element along the first dimension, which starts
  /// with none. What is never written reads as `fill`, or else NaN or 0.
  Stack(hid_t parent, const std::string &name, ScalarType type,
        const Shape &row, ByteSpan fill = {}, bool isDeflated = false);
  /// For the frames of `model`, or with `joinsRows` for its rows.
  static Stack like(hid_t model, hid_t parent, const std::string &name,
                    bool joinsRows = false);

  /// No dimension shrinks.
  void grow(const Shape &least);
  void write(const Patch &box, hid_t type, const void *values);
  void append(int64_t value) {
    write({{shape[0], 1}}, H5T_NATIVE_INT64, &value);
  }
  void append(double value) {
    write({{shape[0], 1}}, H5T_NATIVE_DOUBLE, &value);
  }
  /// Copies a whole dataset, as the element `frame`.
  void setFrame(int64_t frame, hid_t from);
  /// Copies a whole dataset, after the rows that are there.
  void appendRows(hid_t from);

  hdf5::Handle dataset;
  Shape shape;

private:
  void copy(hid_t from, int64_t first, bool isFrame);
};

Shape shapeOfDataset(hid_t dataset);
/// Absent unless it is numbers.
std::optional<ScalarType> typeOfDataset(hid_t dataset);
/// All of it, as it is stored.
Bytes contentsOf(hid_t dataset);

/// An HDF5 file that keeps the order in which things are made, as netCDF and
/// VTK need.
hdf5::Handle createOrderedFile(const Path &path);

} // namespace ds
