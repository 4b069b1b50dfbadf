// Finds a script's computes and fixes. LAMMPS's own calls for that differ from
// version to version.
#pragma once

#include <lammps/compute.h>
#include <lammps/fix.h>
#include <lammps/lammps.h>
#include <lammps/modify.h>
#include <span>
#include <string>

namespace ds::lammps {

inline std::span<LAMMPS_NS::Compute *> computesOf(LAMMPS_NS::LAMMPS &lammps) {
  return {lammps.modify->compute, size_t(lammps.modify->ncompute)};
}

inline std::span<LAMMPS_NS::Fix *> fixesOf(LAMMPS_NS::LAMMPS &lammps) {
  return {lammps.modify->fix, size_t(lammps.modify->nfix)};
}

/// Null if there is none.
template <class Item>
Item *findById(std::span<Item *> items, const std::string &id) {
  for (Item *item : items)
    if (item->id == id)
      return item;
  return nullptr;
}

} // namespace ds::lammps
