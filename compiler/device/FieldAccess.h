// Reads the fields of a thread's record or cell, where the application has
// them.
#pragma once

#include "compiler/device/ThreadEmitter.h"

namespace ds::ir {

class FieldAccess {
public:
  /// Finds the current record in each field that the function uses.
  explicit FieldAccess(ThreadEmitter &emitter);

  /// `component` must have been confined.
  Value read(uint64_t field, Value component, Type type);
  /// Writes the record to its columns, as the `place`-th.
  void append(AppendOp op, Value place);

private:
  struct Place {
    Value walk, address, componentBytes;
  };

  Place find(uint64_t field);

  ThreadEmitter &emitter;
  std::map<uint64_t, Place> places;
};

} // namespace ds::ir
