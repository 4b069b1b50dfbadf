#include "runtime/reduce/Bins.h"

#include "runtime/model/Paths.h"
#include "runtime/support/Lists.h"
#include "runtime/support/Text.h"

#include <algorithm>

namespace ds {
namespace {

Expected<std::vector<FieldComponent>> findKeys(std::string name,
                                               const Bins::Lookup &lookup) {
  const std::string written = name;
  std::optional<uint32_t> index = takeComponent(name);
  Expected<std::vector<FieldComponent>> all = lookup(name);
  if (!all || !index)
    return all;
  if (*index >= all->size())
    return Error{"there is no " + quote(written) + ": the input has " +
                 quote(describe(Field{name, all->front().field.type,
                                      uint32_t(all->size())}))};
  return std::vector{(*all)[*index]};
}

Expected<FieldComponent> findKey(const std::string &name,
                                 const Bins::Lookup &lookup) {
  Expected<std::vector<FieldComponent>> found = findKeys(name, lookup);
  if (!found)
    return found.error();
  if (found->size() > 1)
    return Error{quote(name) + " has " + plural(found->size(), "component") +
                 ": name one, as in " + quote(name + "[0]")};
  return found->front();
}

/// "electrons/momentum/z" gives "momentum_z".
std::string nameAtRoot(std::string key, const std::string &group) {
  if (!group.empty() && isWithin(parentOf(key), group))
    key.erase(0, group.size() + 1);
  std::ranges::replace_if(
      key, [](char c) { return c == '/' || c == ' ' || c == ','; }, '_');
  return withoutBrackets(std::move(key));
}

Expected<double> valueOfBound(const Binning::Bound &bound,
                              const ParamSet &params) {
  if (const auto *number = std::get_if<double>(&bound))
    return *number;
  std::string name = std::get<std::string>(bound);
  std::optional<uint32_t> index = takeComponent(name);
  Expected<const Param *> param = findParam(params, name);
  if (!param)
    return param.error();
  std::vector<double> values = valuesOf(**param);
  if (index ? *index >= values.size() : values.size() != 1)
    return Error{"a bound is one number, but the param " + quote(name) +
                 " has " + std::to_string(values.size()) +
                 "; name one, as in " + quote(name + "[0]")};
  return values[index.value_or(0)];
}

Expected<BinAxis> boundAxis(const Binning::By &by, const ParamSet &params) {
  Expected<double> lo = valueOfBound(*by.lo, params),
                   hi = valueOfBound(*by.hi, params);
  if (!lo || !hi)
    return (lo ? hi : lo).error();
  BinAxis axis{*lo, *hi, by.bins};
  if (*lo < *hi && std::isfinite(axis.scale(*hi)) &&
      (!by.isLog || (*lo > 0 && std::log10(*lo) < std::log10(*hi))))
    return axis;
  return Error{"the bins of " + quote(by.key) + " would run from " +
               Attribute::ofNumbers("", {&*lo, 1}).describeValue() + " to " +
               Attribute::ofNumbers("", {&*hi, 1}).describeValue() +
               "; 'lo' and 'hi' must be finite, with " +
               (by.isLog ? "0 < lo < hi" : "lo < hi")};
}

} // namespace

Bins::Bins(const Reduction &reduction)
    : binning(reduction.as<Binning>()), deposit(reduction.as<Deposit>()) {
  if (deposit) {
    shape = deposit->mesh.cells;
    for (const std::string &weight : deposit->weights)
      values.push_back({weight, {Stat::Sum}});
  } else {
    shape = transformed(binning->by, &Binning::By::bins);
    for (const auto &[field, stat] : binning->wanted) {
      auto known = std::ranges::find(values, field, &BinnedValue::name);
      (known == values.end() ? values.emplace_back(BinnedValue{field}) : *known)
          .statistics.push_back(stat);
    }
  }
  for (size_t d = 0; d < shape.size(); ++d)
    if (shape[d] == 0)
      keyAxis = d;
    else
      slots *= shape[d];
  if (shape != Shape{0})
    slots += FirstBinSlot;
}

std::vector<std::string> Bins::fieldNames() const {
  std::vector<std::string> names =
      deposit ? deposit->mesh.position
              : transformed(binning->by, &Binning::By::key);
  if (binning && !binning->weight.empty())
    names.push_back(binning->weight);
  appendAll(names, transformed(values, &BinnedValue::name));
  for (std::string &name : names)
    takeComponent(name);
  return names;
}

Expected<BinnedFields> Bins::resolve(const std::string &group,
                                     const Lookup &lookup) const {
  BinnedFields fields{group};
  std::optional<Error> failure;
  auto key = [&](const std::string &name) {
    Expected<FieldComponent> found = findKey(name, lookup);
    if (!found && !failure)
      failure = found.error();
    return found ? *found : FieldComponent();
  };
  auto keys = [&](const std::string &name) {
    Expected<std::vector<FieldComponent>> found = findKeys(name, lookup);
    if (!found && !failure)
      failure = found.error();
    return found ? *found : std::vector<FieldComponent>();
  };
  if (binning)
    for (const Binning::By &by : binning->by)
      fields.axes.push_back(key(by.key));
  else if (const auto &position = deposit->mesh.position; position.size() == 1)
    fields.axes = keys(position[0]);
  else
    fields.axes = transformed(position, key);
  if (binning && !binning->weight.empty())
    fields.weight = key(binning->weight);
  for (const BinnedValue &value : values)
    fields.values.push_back(binning ? keys(value.name)
                                    : std::vector{key(value.name)});
  if (failure)
    return *failure;
  if (fields.axes.size() < shape.size())
    return tooFewComponents(deposit->mesh, fields.axes.size());
  fields.axes.resize(shape.size());
  if (keyAxis && isFloat(fields.axes[*keyAxis].field.type))
    return Error{quote(describe(fields.axes[*keyAxis].field)) +
                 " is no integer, so its axis needs 'bins', 'lo' and 'hi'"};
  if (Status unique = checkNames(fields); !unique)
    return unique.error();
  return fields;
}

std::vector<std::string> Bins::axisNames(const BinnedFields &fields) const {
  if (binning)
    return transformed(binning->by, [&](const Binning::By &by) {
      return nameAtRoot(by.key, fields.group);
    });
  std::vector<std::string> names = nameAxes(fields.axes, fields.group);
  // A grid of one dimension that is named as its axis would be its coordinates.
  for (const BinnedValue &value : values)
    if (names.size() == 1 && leafOf(nameOf(fields, &value)) == names[0])
      names[0] += "_bin";
  return names;
}

std::string Bins::nameOf(const BinnedFields &fields, const BinnedValue *value,
                         Stat stat) const {
  const std::string &group = fields.group;
  if (!value)
    return childOf(deposit ? group : "", "count");
  if (binning)
    return nameAtRoot(value->name, group) + "_" + statNames[size_t(stat)];
  return withoutBrackets(isWithin(parentOf(value->name), group)
                             ? value->name
                             : childOf(group, value->name));
}

Status Bins::checkNames(const BinnedFields &fields) const {
  std::vector<std::string> names = {nameOf(fields, nullptr)};
  if (binning)
    appendAll(names, axisNames(fields));
  for (const BinnedValue &value : values)
    for (Stat stat : value.statistics)
      names.push_back(nameOf(fields, &value, stat));
  for (const std::string &name : names) {
    if (std::ranges::count(names, name) > 1)
      return Error{std::string("two of the ") +
                   (binning ? "binning" : "deposit") +
                   "'s grids would be named " + quote(name)};
    if (Status sound = checkFieldName(name); !sound)
      return sound;
  }
  return {};
}

bool Bins::suits(const BinnedFields &fields) const {
  return fields.axes.size() == shape.size() &&
         fields.values.size() == values.size() &&
         std::ranges::none_of(fields.values,
                              &std::vector<FieldComponent>::empty);
}

RowLayout Bins::layout(const BinnedFields &fields) const {
  RowLayout row = {{Sums::Weight}};
  for (size_t i = 0; i < values.size(); ++i)
    row.insert(row.end(), fields.values[i].size(),
               deposit ? Sums{Sums::Total | Sums::TakesNan}
                       : sumsFor(values[i].statistics));
  return row;
}

uint64_t Bins::sharesPerRecord() const {
  return deposit && deposit->shape == Deposit::Shape::Linear ? 1 << shape.size()
                                                             : 1;
}

std::vector<size_t> Bins::axesInCell() const {
  std::vector<size_t> axes = countTo(shape.size());
  std::erase_if(axes, [&](size_t d) {
    return binning ? binning->by[d].lo || d == keyAxis
                   : !deposit->mesh.followsCell;
  });
  return axes;
}

std::vector<size_t> Bins::wrapOrder(const BinnedFields &fields) const {
  std::vector<size_t> axes = axesInCell(), order = countTo(axes.size());
  auto position = transformed(axes, [&](size_t d) { return fields.axes[d]; });
  std::ranges::sort(order, std::greater(), [&](size_t i) {
    return std::pair(cellAxisOf(position, i), i);
  });
  return transformed(order, [&](size_t i) { return axes[i]; });
}

Status Bins::placeInCell(const BinnedFields &fields,
                         const Attributes &attributes, BinBox &box) const {
  std::vector<size_t> axes = axesInCell();
  if (axes.empty())
    return {};
  auto position = transformed(axes, [&](size_t d) { return fields.axes[d]; });
  Mesh mesh{.position = transformed(position, &FieldComponent::name),
            .cells = transformed(axes, [&](size_t d) { return shape[d]; }),
            .followsCell = true};
  for (const FieldComponent &each : position)
    if (!namesAnAxis(each))
      return Error{quote(each.name()) + " is not the x, y or z of a position, "
                                        "so give 'lo' and 'hi'"};
  Expected<BinBox> fitted =
      BinBox::fit(mesh, false, position, fields.group, attributes);
  if (!fitted)
    return fitted.error();
  for (size_t i = 0; i < axes.size(); ++i) {
    BinAxis &axis = box.axes[axes[i]] = fitted->axes[i];
    axis.period = {};
    for (size_t k = 0; k < axes.size(); ++k)
      axis.period[axes[k]] = fitted->axes[i].period[k];
    if (axis.ends == BinAxis::Ends::Clamp)
      axis.ends = BinAxis::Ends::LeaveOut;
  }
  return {};
}

Expected<BinBox> Bins::place(const BinnedFields &fields,
                             const Attributes &attributes,
                             const ParamSet &params) const {
  if (deposit)
    return BinBox::fit(deposit->mesh, deposit->isPeriodic, fields.axes,
                       fields.group, attributes);
  BinBox box;
  for (const Binning::By &by : binning->by) {
    Expected<BinAxis> axis = by.lo ? boundAxis(by, params) : BinAxis();
    if (!axis)
      return axis.error();
    box.axes.push_back(*axis);
  }
  if (Status placed = placeInCell(fields, attributes, box); !placed)
    return placed.error();
  return box;
}

std::vector<double> numbersOf(const Bins &bins, const BinBox &box) {
  std::vector<double> numbers;
  for (size_t d = 0; d < box.axes.size(); ++d) {
    const BinAxis &axis = box.axes[d];
    auto scaled = [&](double x) { return bins.isLog(d) ? std::log10(x) : x; };
    bool isSheared =
        axis.ends == BinAxis::Ends::Wrap &&
        std::ranges::count(axis.period, 0.0) + 1 < std::ssize(axis.period);
    numbers.insert(numbers.end(),
                   {axis.lo, axis.hi, scaled(axis.lo),
                    scaled(axis.hi) - scaled(axis.lo), double(axis.ends),
                    axis.greatestImage(), double(isSheared)});
    numbers.insert(numbers.end(), axis.period.begin(), axis.period.end());
  }
  return numbers;
}

Status checkBounds(const Reduction &reduction, const ParamSet &params) {
  if (const auto *binning = reduction.as<Binning>())
    for (const Binning::By &by : binning->by)
      if (Expected<BinAxis> axis = by.lo ? boundAxis(by, params) : BinAxis();
          !axis)
        return errorAt(reduction.origin, axis.error().message);
  return {};
}

} // namespace ds
