// What a record of a log must satisfy before it is used.
#pragma once

#include "runtime/journal/Log.h"
#include "runtime/model/Validation.h"

namespace ds {

bool isValid(const BlockEntry &entry);
bool isValid(const note::Note &entry);

} // namespace ds
