// Finds a script's computes and fixes. LAMMPS's own calls for that differ from
// version to version.
#pragma once

#include "Versions.h"

#include <lammps/compute.h>
#include <lammps/fix.h>
#include <lammps/lammps.h>
#include <lammps/modify.h>
#include <span>
#include <string>

namespace ds::lammps {

inline std::span<LAMMPS_NS::Compute *const>
computesOf(LAMMPS_NS::LAMMPS &lammps) {
  return listComputes(*lammps.modify);
}

inline std::span<LAMMPS_NS::Fix *const> fixesOf(LAMMPS_NS::LAMMPS &lammps) {
  return listFixes(*lammps.modify);
}

/// Null if there is none.
template <class Item>
Item *findById(std::span<Item *const> items, const std::string &id) {
  for (Item *item : items)
    if (item->id == id)
      return item;
  return nullptr;
}

} // namespace ds::lammps
