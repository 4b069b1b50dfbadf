// The reference meaning of a service: its syntax trees, walked one record at a
// time. It shares the front end and the math library with the JIT, and nothing
// of its IR, passes or driver.
#pragma once

#include "compiler/frontend/Binder.h"
#include "runtime/jit/Kernel.h"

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

/// `service` was bound to `layout`, and `input` has every attribute it reads.
Interpreted interpret(const BoundService &service, const ParamSet &params,
                      const Layout &layout, const KernelInput &input);

} // namespace ds
