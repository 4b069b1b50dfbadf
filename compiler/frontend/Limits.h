// Bounds on an operator, so that compiling and running one always ends.
// docs/language.md lists them.
#pragma once

#include <cstdint>

namespace ds::limits {

inline constexpr uint64_t sourceBytes = 1 << 20; ///< With all it includes.
inline constexpr uint64_t includeDepth = 32;
inline constexpr uint64_t tokens = 1 << 20; ///< Read or made by macros.
inline constexpr uint64_t nesting = 256;    ///< Brackets, statements, macros.
/// Levels of the syntax tree, with every call inlined.
inline constexpr uint64_t depth = 1024;
/// Nodes of a body's syntax tree, with every call inlined.
inline constexpr uint64_t operations = 20000;
inline constexpr uint64_t operationsPerObserve = 50;
/// Scalars in one object, and in all the variables of a body.
inline constexpr uint64_t scalars = 1 << 16;
/// Scalars in all the params and constants of an operator.
inline constexpr uint64_t globalScalars = 1 << 20;
inline constexpr int64_t neighborDistance = 1024;
inline constexpr uint64_t components = 1024; ///< Of all inputs; of all outputs.
inline constexpr uint64_t featureElements = 4096;
inline constexpr uint64_t sketches = 256;
inline constexpr uint64_t histogramBins = 1 << 20; ///< Of all histograms.
inline constexpr int64_t previousDistance = 1024;
/// Scalars that previous() keeps. Every block carries them, with its params.
inline constexpr uint64_t historyScalars = 1 << 14;
inline constexpr uint64_t errors = 20;
inline constexpr uint64_t warnings = 50;
inline constexpr uint64_t stackBytes = 1 << 20;

/// Loop iterations: for each record, or for a `specialize` body.
inline constexpr int64_t fuel = 1 << 20;
/// A `block` body has this much more for each element.
inline constexpr int64_t fuelPerElement = 1 << 10;

} // namespace ds::limits
