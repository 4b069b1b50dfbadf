// What passes between a CompileWorker and its process.
#pragma once

#include "runtime/model/Program.h"

namespace ds::compile {

struct Check {
  ServiceProgram program;
  DS_WIRE(program)
};

struct MakeSpecializer {
  ServiceProgram program;
  Target target;
  DS_WIRE(program, target)
};

struct MakeSchedule {
  OperatorSource source;
  Target target;
  DS_WIRE(source, target)
};

using Request =
    std::variant<Check, KernelRequest, MakeSpecializer, MakeSchedule>;

struct Reply {
  Bytes result; ///< An image, or an encoded CheckedProgram.
  std::optional<std::string> failure;
  bool located = false;
  DS_WIRE(result, failure, located)
};

} // namespace ds::compile
