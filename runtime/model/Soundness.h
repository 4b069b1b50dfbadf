// What a decoded value must satisfy before it is used. The decoder checks only
// types, and a checksum only shows that its writer meant it.
#pragma once

#include "runtime/model/Block.h"
#include "runtime/model/StepEntry.h"

#include <algorithm>

namespace ds {

bool isName(const std::string &name);
bool isSound(const Field &field);
/// Its value has the size that its type and shape give.
bool isSound(const Param &param);
bool isSound(const ParamSet &params);
bool isSound(const Layout &layout);
bool isSound(const Slice::Range &range);
bool isSound(const ServiceProgram &program);
/// It can name a folder of the output.
bool isSound(const ServiceKey &key);
bool isSound(const Service &service);
bool isSound(const PlannedService &planned);
bool isSound(const Plan &plan);
bool isSound(const Attribute &attribute);
bool isSound(const FieldEntry &entry);

template <class T>
bool areSound(const std::vector<T> &items) {
  return std::ranges::all_of(items,
                             [](const T &item) { return isSound(item); });
}

} // namespace ds
