// What a rank has put in one step, by the application's own names.
#pragma once

#include <adios2.h>
#include <cstddef>
#include <ds/tap.h>
#include <map>
#include <memory>

namespace ds::adios {

/// One Put. Dimensions are in C order, and a complex number is one more.
struct Block {
  adios2::Dims start, count;
  /// Cells around it in memory, by its memory selection.
  adios2::Dims below, above;
  const std::byte *data = nullptr;
  /// It is still in the application's memory.
  bool deferred = false;
  bool isOnDevice = false;
  /// Holds `data`, if that is neither the application's nor the tap's.
  std::shared_ptr<const std::vector<std::byte>> own;

  /// Of one with no ghosts, at the start of its array.
  static Block ofCount(const adios2::Dims &count) {
    adios2::Dims zeros(count.size(), 0);
    return {zeros, count, zeros, zeros};
  }
  size_t cells() const { return adios2::GetTotalSize(count); }
};

/// What a variable is stored as.
enum class Form {
  Records,
  Grid,
  Array,
  /// An array that needs no table of its blocks.
  List
};

struct Variable {
  adios2::ShapeID kind = adios2::ShapeID::Unknown;
  ds_type type = DS_CHAR;
  size_t cellBytes = 1;
  bool isComplex = false;
  Form form = Form::Array;
  adios2::Dims shape;
  std::vector<Block> blocks;
};

/// A global value, or an attribute.
struct Value {
  ds_type type = DS_CHAR;
  size_t count = 0;
  std::string bytes;

  static Value ofText(std::string text) {
    return {DS_CHAR, text.size(), std::move(text)};
  }
};

struct Contents {
  std::map<std::string, Variable> variables;
  std::map<std::string, Value> values, attributes;
};

} // namespace ds::adios
