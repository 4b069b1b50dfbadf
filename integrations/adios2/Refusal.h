#pragma once

#include <ds/tap.h>
#include <stdexcept>
#include <string>

namespace ds::adios {

/// ADIOS2's engines report failure by throwing; its C and Fortran bindings
/// print the message and return a code.
struct Refusal : std::runtime_error {
  explicit Refusal(const std::string &why)
      : std::runtime_error("ds-adios2: " + why) {}
};

inline void check(int status) {
  if (status != DS_OK)
    throw Refusal(ds_last_error());
}

} // namespace ds::adios
