// The values of a service's params, and assignments to them.
#pragma once

#include "runtime/model/Schema.h"

namespace ds {

/// A statistic whose earlier values `specialize` reads with previous().
struct Recalled {
  std::string feature;
  std::string statistic; ///< Such as "mean"; empty for the quantile at `p`.
  double p = 0;
  DS_WIRE(feature, statistic, p)
};

struct Param {
  std::string op; ///< The operator that declares it.
  std::string name;
  ScalarType type = ScalarType::F64;
  std::vector<uint64_t> shape; ///< Empty for a scalar.
  Bytes value;
  bool isBool = false; ///< Held as a U8 that is 0 or 1.
  /// If set, this is no param of the user's but a history, which travels with
  /// them: a row of doubles for each earlier step, the newest first.
  std::optional<Recalled> recalls;
  /// `specialize` assigns it, and has yet to see a step. So its value is no
  /// more than a start, with which no step is stored.
  bool isProvisional = false;
  DS_WIRE(op, name, type, shape, value, isBool, recalls, isProvisional)

  /// Whether kernels do the same with both. None reads a history, so its values
  /// do not count, and their change calls for no switch and no compile.
  bool operator==(const Param &other) const;
};

/// Every param of a service, in the order of its operators and declarations.
using ParamSet = std::vector<Param>;

/// `name = value`, from ds.toml or the command line.
struct ParamAssignment {
  using Scalar = std::variant<int64_t, double, bool>;

  std::string name; ///< "lo", or "box.lo".
  std::vector<uint64_t> shape;
  std::vector<Scalar> values;
  std::string origin; ///< "file:line:column", or empty.
  DS_WIRE(name, shape, values, origin)
};

/// Fails if the name is unknown or ambiguous, or the value does not fit.
Status assign(ParamSet &params, const ParamAssignment &assignment);

/// The param that `name` means: "lo", or "box.lo".
Expected<const Param *> findParam(const ParamSet &params,
                                  const std::string &name);
/// Gives each of `params` the value of its namesake in `values`, if it has one.
void overlay(ParamSet &params, const ParamSet &values);
bool areProvisional(const ParamSet &params);
/// Makes none of them provisional.
ParamSet confirmed(ParamSet params);
std::vector<double> valuesOf(const Param &param);
/// "lo = [0, 0, 0.5]"
std::string describe(const Param &param);

} // namespace ds
