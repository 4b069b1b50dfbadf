// The physical dimension that a `units` attribute implies.
#pragma once

#include <array>
#include <optional>
#include <string_view>

namespace ds {

/// Powers of length, mass, time, current, temperature, amount of substance and
/// luminous intensity: openPMD's `unitDimension`.
using UnitDimension = std::array<double, 7>;

/// Of a product of SI units with no prefixes, such as "kg m/s", "W m-2" or
/// "m/s^2". Absent for any other text.
std::optional<UnitDimension> dimensionOf(std::string_view units);

} // namespace ds
