// previous(), by which `specialize` reads the features of earlier steps.
//
// `previous(m[i], 3).mean` becomes `H[2][i]`, where H is the history of
// `m.mean`: a hidden param, which the driver shifts after each step.
#include "compiler/frontend/Limits.h"
#include "compiler/frontend/Sema.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <cmath>

namespace ds {
namespace {

/// The row of a step before the first. It had no params, and so no edges.
std::vector<double> emptyRow(Feature feature, const Recalled &recalled) {
  feature.lo = feature.hi = NAN;
  return recalled.statistic.empty()
             ? std::vector<double>(feature.elements.size(), NAN)
             : statisticValues(feature, recalled.statistic);
}

} // namespace

const Expr *Sema::previousCall(Location location, const Exprs &arguments) {
  if (!requireArguments(location, "previous", arguments, 1, 2))
    return invalid();
  const Expr *given = arguments[0];
  const Variable *root = given->root();
  if (given->type->innermost().kind != Type::Feature) {
    bool isStatistic = given->is(Builtin::Quantile) ||
                       (root && root->kind == Variable::Statistic);
    return error(given->location,
                 "previous() takes a feature, not " +
                     (isStatistic
                          ? "its statistic; write 'previous(m).mean' or "
                            "'quantile(previous(q), 0.5)'"
                          : quote(given->type->spelling())));
  }
  if (root->distance > 0)
    return error(given->location,
                 "to go further back, give a distance, as in 'previous(" +
                     std::string(root->name) + ", 2)'");
  if (op.features[root->index].empty.elements.empty())
    return error(given->location,
                 "previous() cannot be used within the declaration of " +
                     quote(root->name));
  int64_t distance = 1;
  if (arguments.size() == 2) {
    const Expr *steps = arguments[1];
    distance = steps->kind == Expr::Constant && steps->type->isInteger()
                   ? steps->value.integer
                   : 0;
    if (distance < 1 || distance > limits::previousDistance)
      return error(steps->location,
                   "the distance must be an integer constant, from 1 to " +
                       std::to_string(limits::previousDistance));
  }
  restrict(
      location, SpecializeBody,
      "previous() works only in 'specialize'; pass its result on in a param");
  Variable &earlier = op.variables.emplace_back(*root);
  earlier.distance = distance;
  return reindex(given, name(location, earlier));
}

const Expr *Sema::earlierQuantile(Location location, const Expr *feature,
                                  const Expr *p) {
  if (p->type->kind == Type::Invalid)
    return p;
  if (p->kind != Expr::Constant)
    return error(p->location,
                 "for an earlier step, p must be a constant, "
                 "since only the quantiles that are named are kept");
  const Feature &declared = op.features[feature->root()->index].empty;
  return earlierValue(location, feature, {declared.name, "", p->value.real},
                      "quantile(" + toString(p->value, *p->type) + ")",
                      statisticType(location, declared, ""));
}

const Expr *Sema::earlierValue(Location location, const Expr *feature,
                               const Recalled &recalled,
                               const std::string &label, const Type *row) {
  const Variable &earlier = *feature->root();
  if (row->kind == Type::Invalid)
    return invalid();
  // No param of the user's can have a dot in its name.
  std::string qualified = recalled.feature + "." + label;
  auto known = std::ranges::find(op.params, qualified, &Variable::name);
  uint64_t depth = known == op.params.end() ? 0 : (*known)->type->extent;
  if (depth < earlier.distance) {
    uint64_t more = (earlier.distance - depth) * row->scalars;
    if (historyScalars + more > limits::historyScalars)
      return error(location,
                   "with this, previous() must keep more than the limit of " +
                       plural(limits::historyScalars, "value"));
    historyScalars += more;
  }
  if (known == op.params.end()) {
    Variable &made = newVariable(
        Variable::History, op.names.emplace_back(qualified), location, row);
    made.index = op.params.size();
    made.recalls = recalled;
    known = op.params.insert(known, &made);
  }
  Variable &history = **known;
  if (depth < earlier.distance)
    history.type = arrayOf(location, row, earlier.distance);
  for (; depth < earlier.distance; ++depth)
    for (double value : emptyRow(op.features[earlier.index].empty, recalled))
      history.values.push_back({0, value});
  return reindex(feature,
                 index(location, name(location, history),
                       constant(location, longType(), {earlier.distance - 1})));
}

} // namespace ds
