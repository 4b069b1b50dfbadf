// A vector may be put as a field for each component, such as "momentum/x".
#pragma once

#include <array>

namespace ds {

/// As openPMD names them, in Cartesian and in cylindrical coordinates. Those
/// that a vector has are its components, in this order.
inline constexpr std::array vectorComponents = {"x", "y", "r", "t", "z"};

} // namespace ds
