// What each fuzzer defines; Driver.cpp joins it to libFuzzer.
#pragma once

#include "runtime/support/Files.h"

namespace ds::fuzz {

/// Inputs to start from.
std::vector<Bytes> seeds();
void run(ByteSpan input);

/// Stops the fuzzer, as a sanitizer would, unless the rule holds.
void require(bool holds, const char *rule);
/// The same folder at each call, emptied.
Path emptyFolder();

} // namespace ds::fuzz
