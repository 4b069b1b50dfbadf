// By the CF conventions, a value outside its variable's `valid_range`,
// `valid_min` or `valid_max` is missing. It is read as the `_FillValue`.
#pragma once

#include "runtime/store/import/NetCdfFile.h"

namespace ds {

/// For a type that has no default fill: a value outside the range, if any is.
Bytes invalidValueOf(const NetCdfFile::Variable &variable);

void fillInvalid(const NetCdfFile::Variable &variable,
                 std::span<std::byte> values);

} // namespace ds
