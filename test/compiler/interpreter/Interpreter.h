// The reference meaning of a service: its syntax trees, walked one record at a
// time. It shares the front end and the math library with the JIT, and nothing
// of its IR, passes or driver.
#pragma once

#include "compiler/frontend/Binder.h"
#include "test/compiler/support/Harness.h"

namespace ds {

struct InterpreterFault {
  std::string origin;
  /// Absent in a `block` body, which has no current record.
  std::optional<int64_t> record;
};

struct Interpreted {
  std::vector<Bytes> columns; ///< One for each stored field.
  uint64_t kept = 0;
  FeatureSet features;
  std::optional<InterpreterFault> fault; ///< If set, the rest is void.
};

/// `service` was bound to the layout of `input`, which has every attribute that
/// it reads.
Interpreted interpret(const BoundService &service, const ParamSet &params,
                      const test::Block &input);

} // namespace ds
