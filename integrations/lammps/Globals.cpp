#include "Globals.h"

#include "Failure.h"
#include "Lookup.h"

#include <lammps/input.h>
#include <lammps/variable.h>
#include <set>
#include <stdexcept>

using LAMMPS_NS::Compute;
using LAMMPS_NS::LAMMPS;

namespace ds::lammps {
namespace {

/// Every step has these.
const std::set<std::string> takenAttributes = {
    "step",    "complete", "timestep",  "time",         "units",
    "cell_lo", "cell_hi",  "cell_tilt", "cell_periodic"};

/// `Source` is a compute or a fix.
template <class Source>
std::string whyNotGlobal(const Source &source, int element) {
  if (!source.scalar_flag && !source.vector_flag)
    return source.peratom_flag ? "is per-atom; give it to --values"
                               : "is no global scalar or vector";
  return element > 0 && !source.vector_flag ? "has no vector" : "";
}

std::vector<double> valuesOf(Compute &compute, bool wantsVector) {
  int flag = wantsVector ? Compute::INVOKED_VECTOR : Compute::INVOKED_SCALAR;
  if (!(compute.invoked_flag & flag)) {
    if (wantsVector)
      compute.compute_vector();
    else
      compute.compute_scalar();
    compute.invoked_flag |= flag;
  }
  return wantsVector
             ? std::vector(compute.vector, compute.vector + compute.size_vector)
             : std::vector{compute.scalar};
}

std::vector<double> valuesOf(LAMMPS_NS::Fix &fix, bool wantsVector) {
  if (!wantsVector)
    return {fix.compute_scalar()};
  std::vector<double> values(fix.size_vector);
  for (int i = 0; i < fix.size_vector; ++i)
    values[i] = fix.compute_vector(i);
  return values;
}

} // namespace

Global::Global(const std::string &text) : name(text, /*isPerAtom=*/false) {
  if (takenAttributes.contains(name.stored))
    throw std::invalid_argument("every step has the attribute '" + name.stored +
                                "' already");
}

void Global::prepare(LAMMPS &lammps, int every) const {
  std::string why;
  if (name.kind == Name::Kind::Compute) {
    why = whyNotGlobal(*findById(computesOf(lammps), name.id), name.column);
  } else if (name.kind == Name::Kind::Fix) {
    const LAMMPS_NS::Fix &fix = *findById(fixesOf(lammps), name.id);
    why = whyNotGlobal(fix, name.column);
    why = why.empty() ? whyOutOfStep(fix.global_freq, every) : why;
  } else if (name.kind == Name::Kind::Variable) {
    LAMMPS_NS::Variable &variables = *lammps.input->variable;
    if (variables.atomstyle(variables.find(name.id.c_str())))
      why = "is per-atom; give it to --values";
  }
  if (!why.empty())
    refuse(lammps, name.saying(why));
}

std::vector<double> Global::evaluate(LAMMPS &lammps) const {
  auto readFrom = [&](auto &source) {
    return valuesOf(source, name.column > 0 || !source.scalar_flag);
  };
  if (name.kind == Name::Kind::Compute)
    return readFrom(*findById(computesOf(lammps), name.id));
  if (name.kind == Name::Kind::Fix)
    return readFrom(*findById(fixesOf(lammps), name.id));
  LAMMPS_NS::Variable &variables = *lammps.input->variable;
  if (int number = variables.find(name.id.c_str());
      name.kind == Name::Kind::Variable && variables.vectorstyle(number)) {
    double *values = nullptr;
    int count = variables.compute_vector(number, &values);
    return {values, values + count};
  }
  return {variables.compute_equal(name.source)};
}

std::vector<double> Global::read(LAMMPS &lammps) const {
  // LAMMPS's own message would not say which.
  reasonForFailure = name.saying(
      "LAMMPS cannot evaluate as a number; see its screen output or log");
  std::vector<double> values = evaluate(lammps);
  reasonForFailure.clear();
  if (name.column > std::ssize(values))
    refuse(lammps, name.saying("has only " + std::to_string(values.size()) +
                               " elements"));
  if (name.column > 0)
    values = {values[name.column - 1]};
  // Some fixes keep a count on the first rank only, which is the one to print.
  MPI_Bcast(values.data(), int(values.size()), MPI_DOUBLE, 0, lammps.world);
  return values;
}

} // namespace ds::lammps
