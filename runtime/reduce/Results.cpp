#include "runtime/reduce/Results.h"

#include "runtime/model/Encoding.h"
#include "runtime/model/Paths.h"
#include "runtime/model/Scalars.h"
#include "runtime/reduce/Bins.h"
#include "runtime/reduce/CellSums.h"
#include "runtime/support/Lists.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <set>

namespace ds {
namespace {

/// These hold for a field's mean or extremes as for the field.
constexpr std::array meaningAttributes = {
    "units", "unitDimension", "long_name", "standard_name", "axis", "positive"};

Domain wholeGrid(const Shape &shape) {
  Domain set{shape};
  if (ownedCells(wholeOf(shape)) > 0)
    set.patches = {wholeOf(shape)};
  return set;
}

/// Collects the fields, and fills their columns once all are known.
class ResultsBuilder {
public:
  explicit ResultsBuilder(const Attributes &given) : given(given) {}

  /// `fill` is given a column of zeros.
  void add(Field field, const Domain &set,
           std::function<void(std::byte *)> fill) {
    part.add(std::move(field), set);
    fills.push_back(std::move(fill));
  }

  /// `cellOf` gives each row's place, or a negative number for none.
  void addStat(const Field &field, const Domain &set, const RowTable &table,
               std::function<int64_t(size_t)> cellOf, size_t firstWord,
               Sums sums, Stat stat) {
    add(field, set,
        [=, &table, count = set.ownedCells() * field.components,
         cellOf = std::move(cellOf)](std::byte *column) {
          auto *to = reinterpret_cast<double *>(column);
          if (stat != Stat::Sum)
            std::fill_n(to, count, NAN);
          for (size_t i = 0; i < table.size(); ++i)
            for (int64_t k = 0, cell = cellOf(i);
                 cell >= 0 && k < field.components; ++k) {
              double value = sums.valueOf(stat, table.row(i) + firstWord +
                                                    k * sums.words());
              // So that it does not matter which infinities met first.
              bool isSpoilt = sums.has(Sums::TakesNan) && !std::isfinite(value);
              to[cell * field.components + k] =
                  isSpoilt || std::isnan(value) ? NAN : value;
            }
        });
  }

  void setNumbers(const std::string &name, std::span<const double> numbers) {
    own.push_back(Attribute::ofNumbers(name, numbers));
  }
  void setText(const std::string &name, const std::string &text) {
    own.push_back(Attribute::ofText(name, text));
  }

  void place(const std::string &grid, const AxisNames &names,
             std::span<const AxisPlace> places) {
    if (!names.empty())
      setText(grid + "/dimensions", join(names, " "));
    if (places.empty())
      return;
    setNumbers(grid + "/origin", transformed(places, &AxisPlace::origin));
    setNumbers(grid + "/spacing", transformed(places, &AxisPlace::spacing));
  }

  void inherit(const std::string &name, const std::string &source, Stat stat,
               bool isWeighted) {
    if (stat == Stat::Variance || (stat == Stat::Sum && isWeighted))
      return;
    for (std::string_view leaf : meaningAttributes)
      if (const Attribute *found = leaf.starts_with("unit")
                                       ? given.nearest(source, leaf)
                                       : given.find(source, leaf))
        own.push_back({childOf(name, leaf), found->type, found->value});
  }

  /// For values that are stored as they were put.
  void inheritPacking(const std::string &name, const std::string &source) {
    for (std::string_view leaf : {"scale_factor", "add_offset", "unitSI"})
      if (const Attribute *found = given.find(source, leaf))
        own.push_back({childOf(name, leaf), found->type, found->value});
  }

  Expected<Results> finish() {
    std::set<std::string_view> names, groups = {""};
    for (const Field &field : part.fields) {
      if (!names.insert(field.name).second)
        return Error{"two results would be named " + quote(field.name)};
      for (std::string_view above = parentOf(field.name); !above.empty();
           above = parentOf(above))
        groups.insert(above);
    }
    for (Attribute &each : given.all())
      if (std::string_view leaf = leafOf(each.name);
          // Such as `time/units`.
          (given.find(parentOf(each.name)) &&
           !names.contains(parentOf(each.name))) ||
          (groups.contains(parentOf(each.name)) && !isGeometry(leaf) &&
           (leaf == each.name || !leaf.starts_with("unit"))))
        own.push_back(std::move(each));
    Expected<std::vector<std::byte *>> columns = allocateColumns(part);
    if (!columns)
      return columns.error();
    for (size_t i = 0; i < fills.size(); ++i)
      fills[i]((*columns)[i]);
    part.computeChecksums();
    return Results{std::move(part), Attributes(std::move(own))};
  }

  const Attributes &given;

private:
  Part part;
  std::vector<std::function<void(std::byte *)>> fills;
  std::vector<Attribute> own;
};

class BinResults {
public:
  BinResults(const Reduction &reduction, const Tables &all, ResultsBuilder &to)
      : bins(reduction), fields(*all.partial.binned),
        ranges(all.partial.ranges), table(all.tables[0]), to(to),
        names(bins.axisNames(fields)), shape(bins.shape) {}

  /// This must last until the builder has finished.
  Status addAll() {
    if (Status listed = bins.keyAxis ? listKeys() : Status(); !listed)
      return listed;
    set =
        bins.slots == 1 ? Domain::ofLength(keys.size(), "") : wholeGrid(shape);
    for (size_t d = 0; bins.binning && d < shape.size(); ++d)
      addCoordinates(d);
    addCount();
    RowLayout layout = bins.layout(fields);
    size_t word = 1, first = 1;
    for (size_t i = 0; i < bins.values.size(); ++i) {
      const std::vector<FieldComponent> &components = fields.values[i];
      for (Stat stat : bins.values[i].statistics) {
        Field field{bins.nameOf(fields, &bins.values[i], stat), ScalarType::F64,
                    uint32_t(components.size())};
        to.addStat(field, set, table,
                   std::bind_front(&BinResults::cellOf, this), word,
                   layout[first], stat);
        if (bins.binning)
          to.inherit(field.name, components[0].field.name, stat,
                     fields.weight.has_value());
        place(field.name);
      }
      word += layout[first].words() * components.size();
      first += components.size();
    }
    return {};
  }

private:
  /// A row's value of the axis that goes by key, and its slot.
  std::pair<int64_t, int64_t> split(size_t row) const {
    int64_t key = table.key(row), slot = key % bins.slots;
    return slot < 0 ? std::pair(key / bins.slots - 1, slot + bins.slots)
                    : std::pair(key / bins.slots, slot);
  }
  bool isBin(int64_t slot) const {
    return bins.slots == 1 || slot >= Bins::FirstBinSlot;
  }

  Status listKeys() {
    keyNumbers.resize(table.size());
    for (size_t row = 0; row < table.size(); ++row) {
      auto [key, slot] = split(row);
      if (isBin(slot) && (keys.empty() || keys.back() != key))
        keys.push_back(key);
      keyNumbers[row] = std::ssize(keys) - 1;
    }
    // The table has the largest unsigned keys first, as negative ones.
    if (fields.axes[*bins.keyAxis].field.type == ScalarType::U64) {
      int64_t wrapped = std::ranges::lower_bound(keys, 0) - keys.begin();
      std::ranges::rotate(keys, keys.begin() + wrapped);
      for (int64_t &number : keyNumbers)
        number += number < wrapped ? std::ssize(keys) - wrapped : -wrapped;
    }
    shape[*bins.keyAxis] = std::ssize(keys);
    if (bins.slots > 1 &&
        keys.size() > maxBinningBins / (bins.slots - Bins::FirstBinSlot))
      return Error{"with " + plural(keys.size(), "value") + " of " +
                   quote(names[*bins.keyAxis]) + ", the bins have the shape " +
                   describe(shape) + ", but at most " +
                   std::to_string(maxBinningBins) + " are allowed in all"};
    return {};
  }

  int64_t cellOf(size_t row) const {
    if (!bins.keyAxis)
      return table.key(row) - Bins::FirstBinSlot;
    if (bins.slots == 1)
      return keyNumbers[row];
    int64_t bin = split(row).second - Bins::FirstBinSlot, pitch = 1;
    for (size_t d = *bins.keyAxis + 1; d < shape.size(); ++d)
      pitch *= shape[d];
    return bin < 0
               ? bin
               : (bin / pitch * std::ssize(keys) + keyNumbers[row]) * pitch +
                     bin % pitch;
  }

  void addCoordinates(size_t d) {
    const Field &source = fields.axes[d].field;
    to.inherit(names[d], source.name, Stat::Mean, false);
    Domain axis = set.isGrid() ? wholeGrid({shape[d]}) : set;
    if (set.isGrid())
      to.place(names[d], {names[d]}, {});
    if (d == bins.keyAxis) {
      to.inheritPacking(names[d], source.name);
      return to.add({names[d], source.type}, axis, [&](std::byte *column) {
        withType(source.type, [&]<class T>(T) {
          std::ranges::transform(keys, reinterpret_cast<T *>(column),
                                 [](int64_t key) { return T(key); });
        });
      });
    }
    const BinRange &range = ranges[d];
    to.setNumbers(names[d] + "/lo", {&range.lo, 1});
    to.setNumbers(names[d] + "/hi", {&range.hi, 1});
    to.setText(names[d] + "/scale", bins.isLog(d) ? "log" : "linear");
    to.add({names[d]}, axis, [&, d](std::byte *column) {
      for (int64_t i = 0; i < shape[d]; ++i) {
        double share = (double(i) + 0.5) / double(shape[d]);
        reinterpret_cast<double *>(column)[i] =
            bins.isLog(d)
                ? std::pow(range.lo, 1 - share) * std::pow(range.hi, share)
                : range.lo + (range.hi - range.lo) * share;
      }
    });
  }

  void addCount() {
    std::string name = bins.nameOf(fields, nullptr);
    ScalarType type =
        fields.weight || bins.deposit ? ScalarType::F64 : ScalarType::I64;
    to.add({name, type}, set, [this, type](std::byte *column) {
      withType(type, [&]<class T>(T) {
        for (size_t row = 0; row < table.size(); ++row)
          if (int64_t cell = cellOf(row); cell >= 0)
            reinterpret_cast<T *>(column)[cell] = T(realIn(*table.row(row)));
      });
    });
    place(name);
    if (fields.weight)
      to.inherit(name, fields.weight->field.name, Stat::Sum, false);
    if (!bins.binning || bins.slots == 1)
      return;
    std::array<double, Bins::FirstBinSlot> apart{};
    for (size_t row = 0; row < table.size(); ++row)
      if (int64_t slot = split(row).second; !isBin(slot))
        apart[slot] += realIn(*table.row(row));
    to.setNumbers("outside", {&apart[Bins::OutsideSlot], 1});
    to.setNumbers("missing", {&apart[Bins::MissingSlot], 1});
  }

  /// A cell lies at its centre.
  void place(const std::string &grid) {
    std::vector<AxisPlace> places;
    for (size_t d = 0; d < shape.size(); ++d)
      if (d != bins.keyAxis && !bins.isLog(d)) {
        double spacing = (ranges[d].hi - ranges[d].lo) / double(shape[d]);
        places.push_back({ranges[d].lo + spacing / 2, spacing});
      }
    if (places.size() < shape.size())
      places.clear();
    if (set.isGrid())
      to.place(grid, names, places);
  }

  const Bins bins;
  const BinnedFields &fields;
  const std::vector<BinRange> &ranges;
  const RowTable &table;
  ResultsBuilder &to;
  const AxisNames names;
  Shape shape;
  Domain set;
  std::vector<int64_t> keys;
  std::vector<int64_t> keyNumbers; ///< Each row's place among `keys`.
};

void addGrid(const Reduction &reduction, const ReducedGrid &grid,
             RowTable &table, ResultsBuilder &to) {
  GridRows plan(reduction, grid);
  plan.fold(table);
  AxisNames given = axisNamesOf(grid, to.given), names;
  // Without names, the axes that are left would be taken for the last ones.
  if (size_t dims = std::max(grid.cut.size(), grid.shape.size());
      given.empty() && dims <= 3 && plan.keptAxes.size() < dims && !plan.probes)
    for (size_t d = 0; d < dims; ++d)
      if (grid.cut.empty() || !grid.cut[d].dropped)
        given.emplace_back(1, "xyz"[dims - 1 - d]);
  Expected<std::vector<AxisPlace>> cells = placesOf(grid, to.given);
  std::vector<AxisPlace> places;
  if (plan.probes)
    names = {"probe"};
  for (size_t d : plan.keptAxes) {
    if (!given.empty())
      names.push_back(given[d]);
    if (auto by = double(plan.boxCells[d]); cells && !plan.probes)
      places.push_back({(*cells)[d].origin + (*cells)[d].spacing * (by - 1) / 2,
                        (*cells)[d].spacing * by});
  }
  if (grid.isCoordinates && !plan.probes && plan.keptAxes.empty())
    return;
  bool isOverTime = !reduction.reducesEachOutput() && !grid.isCoordinates;
  for (Stat stat : plan.statistics) {
    const std::string &source = grid.field.name;
    std::string name = stat == Stat::Mean && !isOverTime
                           ? source
                           : source + "_" + statNames[size_t(stat)];
    to.addStat(
        {name, ScalarType::F64, grid.field.components}, wholeGrid(plan.shape),
        table, [&table](size_t row) { return table.key(row); }, 0, plan.sums,
        stat);
    to.inherit(name, source, stat, grid.isWeighted);
    to.place(name, names, grid.isCoordinates ? std::span<AxisPlace>() : places);
    if (const auto *boxes = reduction.as<Coarsening>();
        grid.isWeighted && boxes)
      to.setText(name + "/weight", boxes->weight);
  }
}

} // namespace

std::vector<Field> sourcesOf(const Partial &partial) {
  std::vector<Field> fields = transformed(partial.grids, &ReducedGrid::field);
  if (const std::optional<BinnedFields> &binned = partial.binned) {
    appendAll(fields, transformed(binned->axes, &FieldComponent::field));
    for (const std::vector<FieldComponent> &value : binned->values)
      appendAll(fields, transformed(value, &FieldComponent::field));
    if (binned->weight)
      fields.push_back(binned->weight->field);
  }
  return fields;
}

Expected<Results> finish(const Reduction &reduction, Tables all,
                         const Attributes &attributes) {
  ResultsBuilder builder(attributes);
  std::optional<BinResults> bins;
  if (all.partial.binned)
    if (Status added = bins.emplace(reduction, all, builder).addAll(); !added)
      return added.error();
  for (size_t i = 0; i < all.partial.grids.size(); ++i)
    addGrid(reduction, all.partial.grids[i], all.tables[i], builder);
  return builder.finish();
}

Expected<Tables> startWindow(const Window &window, const Results &results) {
  const Reduction overTime{{}, window};
  const Part &given = results.part;
  if (given.fields.empty())
    return Tables();
  Expected<std::vector<TakenGrid>> grids = chooseGrids(
      overTime, given, given.fields.size(), results.attributes, std::nullopt);
  if (!grids)
    return grids.error();
  Part part;
  Partial partial;
  std::vector<std::vector<Word>> rows;
  for (const auto &[field, set, grid] : *grids) {
    GridRows plan(overTime, grid);
    size_t words = wordsOf(plan.rule.layout);
    Word *own = rows.emplace_back(set.ownedCells() * words).data();
    CellSums::ofBoxes(plan, set, own)
        ->add(reinterpret_cast<const double *>(given.columns[field]), nullptr,
              set.ownedCells());
    addBoxColumn(part, words, set);
    part.columns.push_back(reinterpret_cast<const std::byte *>(own));
    partial.grids.push_back(grid);
  }
  part.partial = std::move(partial);
  return Tables::read(overTime, part, 0, 0);
}

} // namespace ds
