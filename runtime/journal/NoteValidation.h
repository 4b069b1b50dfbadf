// What a record of a log must satisfy before it is used.
#pragma once

#include "runtime/journal/Log.h"
#include "runtime/model/Soundness.h"

namespace ds {

bool isSound(const BlockEntry &entry);
bool isSound(const note::Note &entry);

} // namespace ds
