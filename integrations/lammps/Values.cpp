#include "Values.h"

#include "Failure.h"
#include "Lookup.h"

#include <algorithm>
#include <lammps/atom.h>
#include <lammps/group.h>
#include <lammps/input.h>
#include <lammps/variable.h>
#include <map>
#include <set>

using LAMMPS_NS::LAMMPS;

namespace ds::lammps {
namespace {

const std::set<std::string> inPlace = {"id", "type", "mol", "x", "v", "f"};

/// Vectors, and their components as `compute property/atom` names them.
const std::map<std::string, std::string> vectors = {
    {"xu", "xu yu zu"},
    {"xs", "xs ys zs"},
    {"mu", "mux muy muz"},
    {"omega", "omegax omegay omegaz"},
    {"angmom", "angmomx angmomy angmomz"},
    {"torque", "tqx tqy tqz"}};

const std::string notPerAtom = "is not per-atom; give it to --attributes";

/// LAMMPS keeps a table as rows of one array, which a rank with no atoms lacks.
const double *firstRow(double **table) { return table ? table[0] : nullptr; }

/// `Source` is a compute or a fix.
template <class Source>
Column columnOf(const Source &source, int column) {
  size_t width = source.size_peratom_cols;
  if (width == 0)
    return {DS_F64, source.vector_atom};
  const double *first = firstRow(source.array_atom);
  if (column == 0)
    return {DS_F64, first, width};
  return {DS_F64, first ? first + column - 1 : nullptr, 1,
          width * sizeof(double)};
}

template <class Source>
std::string whyUnreadable(const Source &source, int column) {
  if (!source.peratom_flag)
    return notPerAtom;
  if (column > source.size_peratom_cols)
    return source.size_peratom_cols == 0
               ? "has no columns"
               : "has only " + std::to_string(source.size_peratom_cols) +
                     " columns";
  return "";
}

} // namespace

bool Value::isProperty() const {
  return name.kind == Name::Kind::Keyword && !inPlace.contains(name.id) &&
         name.id != "image";
}

void Value::addPropertyCompute(LAMMPS &lammps) const {
  if (findById(computesOf(lammps), computeId()))
    return;
  auto vector = vectors.find(name.id);
  // LAMMPS's own message would not say which.
  reasonForFailure = name.saying("is no property of these atoms");
  lammps.modify->add_compute(
      computeId() + " all property/atom " +
      (vector == vectors.end() ? name.id : vector->second));
  reasonForFailure.clear();
}

void Value::prepare(LAMMPS &lammps, int every) const {
  std::string why;
  if (isProperty()) {
    addPropertyCompute(lammps);
  } else if (name.kind == Name::Kind::Compute) {
    why = whyUnreadable(*findById(computesOf(lammps), name.id), name.column);
  } else if (name.kind == Name::Kind::Fix) {
    const LAMMPS_NS::Fix &fix = *findById(fixesOf(lammps), name.id);
    why = whyUnreadable(fix, name.column);
    why = why.empty() ? whyOutOfStep(fix.peratom_freq, every) : why;
  } else if (name.kind == Name::Kind::Variable) {
    LAMMPS_NS::Variable &variables = *lammps.input->variable;
    if (!variables.atomstyle(variables.find(name.id.c_str())))
      why = notPerAtom;
  } else if (name.source == "mol" && !lammps.atom->molecule_flag) {
    why = "is no property of these atoms";
  }
  if (!why.empty())
    refuse(lammps, name.saying(why));
}

Column Value::readInPlace(LAMMPS &lammps) const {
  const LAMMPS_NS::Atom &atoms = *lammps.atom;
  constexpr ds_type tagType = sizeof(LAMMPS_NS::tagint) == 8 ? DS_I64 : DS_I32;
  if (name.id == "id")
    return {tagType, atoms.tag};
  if (name.id == "mol")
    return {tagType, atoms.molecule};
  if (name.id == "type")
    return {DS_I32, atoms.type};
  double **table = name.id == "x"   ? atoms.x
                   : name.id == "v" ? atoms.v
                                    : atoms.f;
  return {DS_F64, firstRow(table), 3};
}

Column Value::readImage(LAMMPS &lammps) {
  images.clear();
  for (int i = 0; i < lammps.atom->nlocal; ++i)
    for (int shift : {0, IMGBITS, IMG2BITS})
      images.push_back(int32_t(lammps.atom->image[i] >> shift & IMGMASK) -
                       IMGMAX);
  return {DS_I32, images.data(), 3};
}

Column Value::readGroup(LAMMPS &lammps) {
  int bit = lammps.group->bitmask[lammps.group->find(name.id)];
  members.resize(lammps.atom->nlocal);
  for (size_t i = 0; i < members.size(); ++i)
    members[i] = (lammps.atom->mask[i] & bit) != 0;
  return {DS_U8, members.data()};
}

Column Value::read(LAMMPS &lammps) {
  if (name.kind == Name::Kind::Keyword && !isProperty())
    return name.id == "image" ? readImage(lammps) : readInPlace(lammps);
  if (name.kind == Name::Kind::Group)
    return readGroup(lammps);
  if (name.kind == Name::Kind::Fix)
    return columnOf(*findById(fixesOf(lammps), name.id), name.column);
  if (name.kind == Name::Kind::Variable) {
    constexpr int allAtoms = 0;
    LAMMPS_NS::Variable &variables = *lammps.input->variable;
    evaluated.resize(std::max(lammps.atom->nlocal, 1));
    variables.compute_atom(variables.find(name.id.c_str()), allAtoms,
                           evaluated.data(), 1, 0);
    return {DS_F64, evaluated.data()};
  }

  LAMMPS_NS::Compute &compute = *findById(computesOf(lammps), computeId());
  if (!(compute.invoked_flag & LAMMPS_NS::Compute::INVOKED_PERATOM)) {
    compute.compute_peratom();
    compute.invoked_flag |= LAMMPS_NS::Compute::INVOKED_PERATOM;
  }
  return columnOf(compute, name.column);
}

} // namespace ds::lammps
