// What a decoded value must satisfy before it is used. The decoder checks only
// types, and a checksum only shows that its writer meant it.
#pragma once

#include "runtime/model/Block.h"
#include "runtime/model/StepEntry.h"

#include <algorithm>

namespace ds {

bool isName(const std::string &name);
bool isValid(const Field &field);
/// Its value has the size that its type and shape give.
bool isValid(const Param &param);
bool isValid(const ParamSet &params);
bool isValid(const Layout &layout);
bool isValid(const Slice::Range &range);
bool isValid(const ServiceProgram &program);
/// It can name a folder of the output.
bool isValid(const ServiceKey &key);
bool isValid(const Service &service);
bool isValid(const PlannedService &planned);
bool isValid(const Plan &plan);
bool isValid(const Attribute &attribute);
bool isValid(const FieldEntry &entry);

template <class T>
bool areValid(const std::vector<T> &items) {
  return std::ranges::all_of(items,
                             [](const T &item) { return isValid(item); });
}

} // namespace ds
