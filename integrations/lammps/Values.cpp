#include "Values.h"

#include "Failure.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <charconv>
#include <lammps/atom.h>
#include <lammps/compute.h>
#include <lammps/fix.h>
#include <lammps/input.h>
#include <lammps/modify.h>
#include <lammps/variable.h>
#include <map>
#include <set>
#include <stdexcept>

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

bool isWord(const std::string &text) {
  return !text.empty() && std::ranges::all_of(text, [](unsigned char each) {
    return std::isalnum(each) || each == '_';
  });
}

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
    return "is not per-atom";
  if (column > source.size_peratom_cols)
    return source.size_peratom_cols == 0
               ? "has no columns"
               : "has only " + std::to_string(source.size_peratom_cols) +
                     " columns";
  return "";
}

LAMMPS_NS::Compute &computeNamed(LAMMPS &lammps, const std::string &id) {
  return *lammps.modify->compute[lammps.modify->find_compute(id)];
}

LAMMPS_NS::Fix &fixNamed(LAMMPS &lammps, const std::string &id) {
  return *lammps.modify->fix[lammps.modify->find_fix(id)];
}

} // namespace

Value::Value(const std::string &text) {
  size_t equals = text.find('=');
  sourceName = equals == std::string::npos ? text : text.substr(equals + 1);
  size_t bracket = std::min(sourceName.find('['), sourceName.size());
  std::string word = sourceName.substr(0, bracket);
  std::string index = sourceName.substr(bracket);
  if (!index.empty())
    std::from_chars(index.data() + 1, index.data() + index.size(), column);

  fieldName = equals != std::string::npos ? text.substr(0, equals)
              : column                    ? word + "_" + std::to_string(column)
                                          : word;
  kind = word.starts_with("c_")   ? Kind::Compute
         : word.starts_with("f_") ? Kind::Fix
         : word.starts_with("v_") ? Kind::Variable
         : inPlace.contains(word) ? Kind::InPlace
         : word == "image"        ? Kind::Image
                                  : Kind::Property;
  bool hasColumns = kind == Kind::Compute || kind == Kind::Fix;
  id = hasColumns || kind == Kind::Variable ? word.substr(2) : "ds_" + word;

  if (!index.empty() && (!hasColumns || column < 1 ||
                         index != "[" + std::to_string(column) + "]"))
    throw std::invalid_argument(
        "'" + text +
        "': only a compute or a fix takes a column, from 1, as in c_stress[1]; "
        "with none, all are written");
  if (!isWord(word) || !isWord(id) || !isWord(fieldName) || fieldName == "ds")
    throw std::invalid_argument("'" + text +
                                "' is not a value such as x, c_pe or pe=c_pe");
}

bool Value::isDefined(LAMMPS &lammps) const {
  switch (kind) {
  case Kind::Compute:
    return lammps.modify->find_compute(id) >= 0;
  case Kind::Fix:
    return lammps.modify->find_fix(id) >= 0;
  case Kind::Variable:
    return lammps.input->variable->find(id.c_str()) >= 0;
  default:
    return true;
  }
}

std::string Value::suggestion(LAMMPS &lammps) const {
  const LAMMPS_NS::Modify &modify = *lammps.modify;
  LAMMPS_NS::Variable &variables = *lammps.input->variable;
  std::vector<std::string> names;
  for (int i = 0; i < modify.ncompute; ++i)
    if (modify.compute[i]->peratom_flag)
      names.push_back(std::string("c_") + modify.compute[i]->id);
  for (int i = 0; i < modify.nfix; ++i)
    if (modify.fix[i]->peratom_flag)
      names.push_back(std::string("f_") + modify.fix[i]->id);
  for (int i = 0; i < variables.nvar; ++i)
    if (variables.atomstyle(i))
      names.push_back(std::string("v_") + variables.names[i]);
  return didYouMean(sourceName.substr(0, sourceName.find('[')), names);
}

void Value::addPropertyCompute(LAMMPS &lammps) const {
  if (lammps.modify->find_compute(id) >= 0)
    return;
  auto vector = vectors.find(sourceName);
  // LAMMPS's own message would not say which.
  reasonForFailure =
      "--values has '" + sourceName + "', which is no property of these atoms";
  lammps.modify->add_compute(
      id + " all property/atom " +
      (vector == vectors.end() ? sourceName : vector->second));
  reasonForFailure.clear();
}

void Value::prepare(LAMMPS &lammps, int every) const {
  std::string why;
  if (kind == Kind::Property) {
    addPropertyCompute(lammps);
  } else if (kind == Kind::Compute) {
    why = whyUnreadable(computeNamed(lammps, id), column);
  } else if (kind == Kind::Fix) {
    const LAMMPS_NS::Fix &fix = fixNamed(lammps, id);
    why = whyUnreadable(fix, column);
    if (why.empty() && fix.peratom_freq > 0 && every % fix.peratom_freq != 0)
      why = "has values every " + std::to_string(fix.peratom_freq) +
            " steps; --every must be a multiple of that";
  } else if (kind == Kind::Variable) {
    LAMMPS_NS::Variable &variables = *lammps.input->variable;
    if (!variables.atomstyle(variables.find(id.c_str())))
      why = "is not per-atom";
  } else if (sourceName == "mol" && !lammps.atom->molecule_flag) {
    why = "is no property of these atoms";
  }
  if (!why.empty())
    refuse(lammps, "--values has '" + sourceName + "', which " + why);
}

Column Value::readInPlace(LAMMPS &lammps) const {
  const LAMMPS_NS::Atom &atoms = *lammps.atom;
  constexpr ds_type tagType = sizeof(LAMMPS_NS::tagint) == 8 ? DS_I64 : DS_I32;
  if (sourceName == "id")
    return {tagType, atoms.tag};
  if (sourceName == "mol")
    return {tagType, atoms.molecule};
  if (sourceName == "type")
    return {DS_I32, atoms.type};
  double **table = sourceName == "x"   ? atoms.x
                   : sourceName == "v" ? atoms.v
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

Column Value::read(LAMMPS &lammps) {
  if (kind == Kind::InPlace)
    return readInPlace(lammps);
  if (kind == Kind::Image)
    return readImage(lammps);
  if (kind == Kind::Fix)
    return columnOf(fixNamed(lammps, id), column);
  if (kind == Kind::Variable) {
    constexpr int allAtoms = 0;
    LAMMPS_NS::Variable &variables = *lammps.input->variable;
    evaluated.resize(std::max(lammps.atom->nlocal, 1));
    variables.compute_atom(variables.find(id.c_str()), allAtoms,
                           evaluated.data(), 1, 0);
    return {DS_F64, evaluated.data()};
  }

  LAMMPS_NS::Compute &compute = computeNamed(lammps, id);
  if (!(compute.invoked_flag & LAMMPS_NS::Compute::INVOKED_PERATOM)) {
    compute.compute_peratom();
    compute.invoked_flag |= LAMMPS_NS::Compute::INVOKED_PERATOM;
  }
  return columnOf(compute, column);
}

} // namespace ds::lammps
