// Keeps what a rank puts in one step, and makes the tap's fields of it.
#pragma once

#include "Contents.h"
#include "Options.h"

#include <set>

namespace ds::adios {

class Step;

/// The tap's stream, and what its steps must know of each other.
struct Outlet {
  ds_stream *handle = nullptr;
  int rank = 0;
  /// Those that are not written yet. An openPMD series may have several.
  std::set<Step *> steps;
  /// The attributes of fields and groups that the tap still holds.
  std::set<std::string> lasting;
};

class Step {
public:
  Step(Outlet &outlet, Options options, Contents contents = {});
  Step(const Step &) = delete;
  Step &operator=(const Step &) = delete;
  ~Step() { outlet.steps.erase(this); }

  /// Adds the one block of `put`. If that is not deferred, it is copied.
  void put(const std::string &name, Variable put);
  /// Adds the one block of `put`, and returns memory to fill it in.
  void *reserve(const std::string &name, Variable put);
  /// Copies what was deferred.
  void performPuts();

  /// Hands it all to the tap.
  void write(int64_t number);

  Contents contents;

private:
  Form formOf(const std::string &name, const Variable &variable) const;
  void add(const std::string &name, Variable put);
  std::byte *allocate(size_t bytes) const;
  void copy(Block &block, const Variable &variable) const;
  void leaveBuffer();
  const std::byte *joined(const Variable &variable) const;
  std::string nameInFile(const std::string &name, bool isVariable) const;
  std::string claim(const std::string &name, const std::string &role);

  void putAll();
  void putAttributes();
  void putRecords(const std::string &name, Variable &variable);
  void checkRowsMatch(const std::string &name, const Variable &variable);
  void putGrid(const std::string &name, const Variable &variable);
  void putArray(const std::string &name, const Variable &variable);

  Outlet &outlet;
  ds_stream *const stream;
  const Options options;
  std::vector<std::string> reserved;
  /// Who has each stored name, among fields and among attributes.
  std::map<std::pair<bool, std::string>, std::string> owners;
  /// For each group of records, its first variable, and first global array.
  std::map<std::string, std::string> firstRecords, firstGlobalRecords;
};

} // namespace ds::adios
