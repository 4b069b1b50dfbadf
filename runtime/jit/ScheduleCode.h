// A user's `schedule { }` body, linked.
#pragma once

#include "runtime/jit/LinkedCode.h"

namespace ds {

class ScheduleCode {
public:
  /// What the body sees.
  struct Question {
    int32_t rank = 0;
    int64_t step = 0, bytes = 0;
    double age = 0;
    bool inCompute = false;
    int64_t inFlight = 0, freeBytes = 0;
  };

  /// `image` is what compileSchedule returned.
  static Expected<ScheduleCode> load(ByteSpan image);

  /// What the body returns. Fails on a fault.
  Expected<bool> allows(const Question &question) const;

private:
  std::shared_ptr<const LinkedCode> code;
};

} // namespace ds
