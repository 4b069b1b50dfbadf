// CF's times, such as "days since 2000-01-01". Each file of a series may count
// from a date of its own.
#pragma once

#include "runtime/store/read/InputFile.h"

namespace ds {

/// Gives `step` its time, and the bounds of that, in the units of `first`.
/// Fails if those differ and cannot be converted.
Status adoptTimeUnits(InputFile &step, const InputFile &first);

} // namespace ds
