// What holds for a stream's later steps once it has been put: the attributes of
// its fields and groups, and the fields that are marked `static`.
#pragma once

#include "runtime/device/Devices.h"
#include "runtime/tap/OpenStep.h"

#include <map>

namespace ds {

class Lasting {
public:
  const Attributes &attributes() const { return held; }

  /// Takes what is new in the step, and gives the step all that still holds.
  /// Fails if a field could not be kept; the step is sound even then.
  Status exchange(OpenStep &step, const Devices &devices = Devices());

private:
  void update(const std::vector<Attribute> &put);
  Status exchangeFields(OpenStep &step, const Devices &devices);
  void noteOthers(const StepSchema &step);

  /// One that has ever changed is likely to change again, so it is kept apart.
  Attributes held;
  std::map<std::string, Part, std::less<>> fields;
  /// The last step's other fields, with no elements, for a step in which the
  /// rank puts nothing. Absent if one was a grid: the rank then has no cells.
  std::optional<StepSchema> others;
};

} // namespace ds
