// What a decoded value must satisfy before it is used. The decoder checks only
// types, and a checksum only shows that its writer meant it.
#pragma once

#include "runtime/format/Log.h"

namespace ds {

/// Each value has the size that its type and shape give.
bool isSound(const ParamSet &params);
bool isSound(const Layout &layout);
bool isSound(const ServiceProgram &program);
/// It can name a folder of the output.
bool isSound(const ServiceKey &key);
bool isSound(const Plan &plan);
bool isSound(const Attribute &attribute);
bool isSound(const BlockEntry &entry);
bool isSound(const note::Note &entry);

} // namespace ds
