#include "runtime/config/Reductions.h"

#include "runtime/config/KeyReader.h"
#include "runtime/config/Sections.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <cmath>

namespace ds {
namespace {

/// Of a binning's components, each of which may have several sums.
constexpr size_t maxWanted = 256;

const std::vector<std::string> statChoices(statNames.begin(), statNames.end());

/// A lone value is an array of one.
std::vector<const toml::node *> itemsOf(const toml::node &node) {
  std::vector<const toml::node *> items;
  if (!node.is_array())
    return {&node};
  for (const toml::node &item : *node.as_array())
    items.push_back(&item);
  return items;
}

class ReductionReader : KeyReader {
public:
  using KeyReader::KeyReader;

  Tracking tracking() {
    if (!node.is_table())
      return {in.text(node, key)};
    TomlTable table = open({"id", "steps"});
    Tracking track{in.text(need("id"), "id")};
    if (const toml::node *steps = table.get("steps"))
      track.steps = readRanges(in, *steps, "steps");
    return track;
  }

  Binning binning() {
    std::vector<std::string> known = {"by", "weight"};
    known.insert(known.end(), statChoices.begin(), statChoices.end());
    TomlTable table = open(known);
    Binning binning;
    const toml::node &axes = need("by");
    for (const toml::node *item : itemsOf(axes))
      binning.by.push_back(
          item->is_string() ? Binning::By{in.text(*item, "by")}
                            : ReductionReader(in, *item, "binning.by").axis());
    checkAxes(axes, binning.by);
    table.text("weight", binning.weight);
    for (size_t stat = 0; stat < statNames.size(); ++stat) {
      std::vector<std::string> fields;
      table.names(statNames[stat], fields);
      for (const std::string &field : fields)
        binning.wanted.push_back({field, Stat(stat)});
    }
    if (binning.wanted.size() > maxWanted)
      in.fail(node.source(), "a 'binning' can have at most " +
                                 std::to_string(maxWanted) + " statistics");
    return binning;
  }

  Deposit deposit() {
    TomlTable table =
        open({"position", "lo", "hi", "cells", "weights", "shape", "periodic"});
    Deposit deposit;
    deposit.mesh = mesh(table, maxDepositCells, deposit.isPeriodic);
    table.names("weights", deposit.weights);
    table.choice("shape", deposit.shape, {"nearest", "linear"});
    return deposit;
  }

  Coarsening coarsening() {
    if (!node.is_table())
      return {boxCells(node)};
    TomlTable table = open({"by", "weight", "statistics"});
    Coarsening coarsening{boxCells(need("by"))};
    table.text("weight", coarsening.weight);
    coarsening.statistics = statistics(table);
    return coarsening;
  }

  Probes probes() {
    Probes probes;
    std::vector<const toml::node *> items = itemsOf(node);
    if (items.empty() || items.size() > maxProbePoints)
      in.fail(node.source(), "'probe' needs from 1 to " +
                                 std::to_string(maxProbePoints) + " points");
    for (const toml::node *item : items) {
      std::vector<double> &point =
          probes.points.emplace_back(numbers(*item, "probe"));
      if (!item->is_array() || point.empty() || point.size() > maxDims ||
          point.size() != probes.points[0].size() ||
          !std::ranges::all_of(point,
                               [](double x) { return std::isfinite(x); }))
        in.fail(item->source(),
                "'probe' is a list of points, each with a finite number for "
                "each of the grids' axes, such as [[0, 0.5], [1, 0.5]]");
    }
    return probes;
  }

  Window window(const Reduction &reduction) {
    TomlTable table = open({"steps", "time", "statistics"});
    Window window;
    table.count("steps", window.steps, 1, INT32_MAX);
    if (const toml::node *value = table.get("time"))
      if (window.time = value->value_or(0.0);
          !(window.time > 0 && std::isfinite(window.time)))
        in.fail(value->source(), "'time' must be a finite number above 0");
    if (entries->contains("steps") == entries->contains("time"))
      in.fail(node.source(), "'window' needs either 'steps' or 'time'");
    window.statistics = statistics(table);
    if (reduction.scatters() && !window.statistics.empty())
      in.fail(need("statistics").source(),
              "a window merges bins, which have their own statistics");
    return window;
  }

private:
  Binning::Bound bound(const toml::node &value, const std::string &name) {
    if (value.is_string())
      return in.text(value, name);
    std::optional<double> number = value.value<double>();
    if (!number || !std::isfinite(*number))
      in.fail(value.source(), quote(name) + " must be a finite number, or the "
                                            "name of a param");
    return number.value_or(0);
  }

  Binning::By axis() {
    TomlTable table = open({"field", "bins", "lo", "hi", "scale"});
    Binning::By by{in.text(need("field"), "field")};
    if (entries->size() == 1)
      return by;
    by.bins = in.count(need("bins"), "bins", 1, maxBinningBins);
    table.choice("scale", by.isLog, {"linear", "log"});
    if (!by.isLog && !table.get("lo") && !table.get("hi"))
      return by;
    by.lo = bound(need("lo"), "lo");
    by.hi = bound(need("hi"), "hi");
    const double *lo = std::get_if<double>(&*by.lo),
                 *hi = std::get_if<double>(&*by.hi);
    if (lo && by.isLog && *lo <= 0)
      in.fail(need("lo").source(), "on a log scale, 'lo' must be above 0");
    if (lo && hi && !(*lo < *hi))
      in.fail(need("hi").source(), "'hi' must be above 'lo'");
    return by;
  }

  void checkAxes(const toml::node &value, std::span<const Binning::By> axes) {
    double bins = 1;
    for (const Binning::By &by : axes)
      bins *= double(std::max<int64_t>(by.bins, 1));
    auto count = [&](auto test) { return std::ranges::count_if(axes, test); };
    if (axes.empty() || axes.size() > maxBinAxes)
      in.fail(value.source(),
              "'by' needs from 1 to " + std::to_string(maxBinAxes) + " axes");
    if (bins > maxBinningBins)
      in.fail(value.source(),
              "the product of the axes' 'bins' must be at most " +
                  std::to_string(maxBinningBins));
    if (count([](auto &by) { return by.bins == 0; }) > 1)
      in.fail(value.source(), "only one axis can go by an integer key; give "
                              "the others 'bins', 'lo' and 'hi'");
    if (count([](auto &by) { return by.bins > 0 && !by.lo; }) > 3)
      in.fail(value.source(), "the periodic cell has three axes; give the "
                              "others 'lo' and 'hi'");
  }

  Shape boxCells(const toml::node &value) {
    Shape cells;
    for (const toml::node *item : itemsOf(value)) {
      int64_t count = item->value_exact<int64_t>().value_or(0);
      bool isAll = item->value_exact<std::string>() == "all";
      if (!isAll && (count < 1 || count > INT32_MAX))
        in.fail(item->source(), "each of 'coarsen' must be \"all\", or a whole "
                                "number from 1 to " +
                                    std::to_string(INT32_MAX));
      cells.push_back(isAll ? Coarsening::all : count);
    }
    if (cells.empty() || cells.size() > maxDims)
      in.fail(value.source(), "'coarsen' needs a number for each of 1 to " +
                                  std::to_string(maxDims) + " axes");
    return cells;
  }

  std::vector<Stat> statistics(const TomlTable &table) {
    std::vector<Stat> all;
    const toml::node *value = table.get("statistics");
    if (!value)
      return all;
    for (const toml::node *item : in.textList(*value, "statistics"))
      if (auto stat = Stat(in.choice(*item, "statistics", statChoices));
          std::ranges::count(all, stat) == 0)
        all.push_back(stat);
    if (all.empty())
      in.fail(value->source(), "'statistics' is empty");
    return all;
  }
};

} // namespace

Reduction readReduction(TomlReader &in, const TomlTable &table) {
  Reduction reduction;
  for (const std::string &key : reductionKeys) {
    const toml::node *value = table.get(key);
    if (!value)
      continue;
    ReductionReader reader(in, *value, key);
    if (reduction.isEmpty())
      reduction.origin = in.origin(value->source());
    else if (key != "window")
      in.fail(value->source(),
              "a service cannot have both " + quote(reduction.name()) +
                  " and " + quote(key) + "; make one the input of another");
    if (key == "window")
      reduction.window = reader.window(reduction);
    else if (key == "track")
      reduction.track = reader.tracking();
    else if (key == "binning")
      reduction.how = reader.binning();
    else if (key == "deposit")
      reduction.how = reader.deposit();
    else if (key == "coarsen")
      reduction.how = reader.coarsening();
    else
      reduction.how = reader.probes();
  }
  return reduction;
}

Expected<Reduction> parseReduction(const std::string &text) {
  TomlReader in({"", text});
  Reduction reduction =
      readReduction(in, in.table(in.root(), "", reductionKeys));
  if (in.failure())
    return *in.failure();
  return reduction;
}

} // namespace ds
