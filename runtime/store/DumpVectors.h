// The columns of a LAMMPS dump that `ds-lammps` puts as one field.
#pragma once

#include "runtime/support/Lists.h"

#include <string>

namespace ds {

struct DumpVector {
  std::string_view field, before, after;

  std::vector<std::string> columns() const {
    return transformed(std::string_view("xyz"), [&](char axis) {
      return (std::string(before) + axis).append(after);
    });
  }
};

inline constexpr DumpVector dumpVectors[] = {
    {"x", "", ""},        {"xu", "", "u"},         {"xs", "", "s"},
    {"xsu", "", "su"},    {"v", "v", ""},          {"f", "f", ""},
    {"image", "i", ""},   {"mu", "mu", ""},        {"omega", "omega", ""},
    {"torque", "tq", ""}, {"angmom", "angmom", ""}};

} // namespace ds
