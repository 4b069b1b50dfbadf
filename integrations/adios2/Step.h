// What a rank has put in one step, and how that becomes the tap's fields.
#pragma once

#include "Options.h"

#include <cstddef>
#include <ds/tap.h>
#include <map>

namespace ds::adios {

/// One Put. Dimensions are in C order, and a complex number is one more.
struct Block {
  adios2::Dims start, count;
  /// Cells around it in memory, by its memory selection.
  adios2::Dims below, above;
  const std::byte *data = nullptr;
  /// It is still in the application's memory.
  bool deferred = false;

  size_t cells() const { return adios2::GetTotalSize(count); }
};

struct Variable {
  adios2::ShapeID kind = adios2::ShapeID::Unknown;
  ds_type type = DS_CHAR;
  size_t cellBytes = 1;
  adios2::Dims shape;
  std::vector<Block> blocks;
};

/// A global value, or an attribute.
struct Value {
  ds_type type = DS_CHAR;
  size_t count = 0;
  std::string bytes;
};

class Step {
public:
  Step(ds_stream *stream, int rank, const Options &options)
      : stream(stream), rank(rank), options(options) {}

  /// Adds the one block of `put`. If that is not deferred, it is copied.
  void put(const std::string &name, Variable put);
  /// Adds the one block of `put`, and returns memory to fill it in.
  void *reserve(const std::string &name, Variable put);
  void setValue(const std::string &name, Value value);
  void setAttribute(const std::string &name, Value value);
  /// Copies what was deferred.
  void performPuts();

  /// Hands it all to the tap.
  void write(int64_t number);

private:
  enum class Form { Records, Grid, Array };

  Form formOf(const std::string &name, const Variable &variable) const;
  Block &add(const std::string &name, Variable put);
  std::byte *allocate(size_t bytes) const;
  void copy(Block &block, const Variable &variable) const;
  const std::byte *joined(const Variable &variable) const;
  std::string claim(const std::string &name, const std::string &role);

  void putAll();
  void putRecords(const std::string &name, Variable &variable);
  void checkRowsMatch(const std::string &name, const Variable &variable);
  void putGrid(const std::string &name, const Variable &variable);
  void putArray(const std::string &name, const Variable &variable);

  ds_stream *stream;
  int rank;
  const Options &options;
  std::map<std::string, Variable> variables;
  std::map<std::string, Value> values, attributes;
  std::vector<std::string> reserved;
  /// Who has each stored name, among fields and among attributes.
  std::map<std::pair<bool, std::string>, std::string> owners;
  std::string firstRecords, firstGlobalRecords;
};

} // namespace ds::adios
