#include "runtime/store/series/StepTable.h"

#include "runtime/model/Paths.h"
#include "runtime/model/Scalars.h"
#include "runtime/store/series/Series.h"
#include "runtime/store/series/SeriesReader.h"
#include "runtime/support/Lists.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <unistd.h>

namespace ds {
namespace {

using Role = Item::Role;

bool isOfOperator(const Item &item) {
  return item.role == Role::Feature || item.role == Role::Param;
}

/// What follows "ds/operators/OP/features/", or the same with "params".
std::string shortNameOf(const Item &item) {
  if (!isOfOperator(item))
    return item.path;
  std::string leaf(leafOf(item.path));
  return item.role == Role::Param
             ? leaf
             : std::string(leafOf(parentOf(item.path))) + "." + leaf;
}

class TableBuilder {
public:
  explicit TableBuilder(const TableOptions &options) : options(options) {}

  /// Steps may come in any order.
  void add(int64_t step, std::vector<Item> items,
           const std::set<std::string> &fields) {
    steps.insert(step);
    for (Item &item : items) {
      if (item.role > Role::Attribute ||
          (item.isAttribute &&
           fields.contains(std::string(parentOf(item.path)))) ||
          (options.isWanted && !options.isWanted(item)))
        continue;
      bool isText = item.type == ScalarType::Char && item.role != Role::Field;
      // Attributes first, and fields last.
      Key key{-int(item.role), item.path, isText,
              isText ? std::vector<uint64_t>() : item.shape};
      Gathered &column = columns[key];
      column.cells.push_back({step, item.type, std::exchange(item.value, {})});
      if (column.cells.size() == 1 || item.shape > column.model.shape)
        column.model = std::move(item);
    }
  }

  bool has(int64_t step) const { return steps.contains(step); }

  StepTable finish() && {
    StepTable table{{steps.begin(), steps.end()}};
    table.columns.push_back(
        {"step",
         "step",
         {Role::Count,
          "step",
          false,
          ScalarType::I64,
          {},
          copyBytes(table.steps.data(), steps.size() * sizeof(int64_t))}});
    auto time = columns.extract(Key{-int(Role::Attribute), "time", false, {}});
    Gathered times = time ? std::move(time.mapped()) : Gathered();
    times.model.type = ScalarType::F64;
    table.columns.push_back({"time", "time", joinCells(times, table.steps)});

    std::map<std::string, std::set<std::string>> owners = {{"step", {""}},
                                                           {"time", {""}}};
    for (const auto &[key, column] : columns)
      owners[shortNameOf(column.model)].insert(column.model.path);
    std::map<std::string, int> uses = {{"step", 1}, {"time", 1}};
    for (auto &[key, column] : columns) {
      std::string name = shortNameOf(column.model),
                  qualified = qualifiedNameOf(column.model);
      if (owners[name].size() > 1)
        name = qualified;
      if (int use = ++uses[name]; use > 1)
        name += "~" + std::to_string(use);
      table.columns.push_back(
          {name, qualified, joinCells(column, table.steps)});
      column.cells = {};
    }
    return table;
  }

private:
  using Key = std::tuple<int, std::string, bool, std::vector<uint64_t>>;
  struct Cell {
    int64_t step = 0;
    ScalarType type = ScalarType::F64;
    Bytes value;
  };
  struct Gathered {
    Item model;
    std::vector<Cell> cells;
  };

  static Item joinCells(const Gathered &column,
                        const std::vector<int64_t> &steps) {
    Item joined = column.model;
    bool isUniform = column.cells.size() == steps.size() &&
                     std::ranges::count(column.cells, joined.type,
                                        &Cell::type) == std::ssize(steps);
    bool isCopied = isUniform || joined.type == ScalarType::Char;
    if (!isCopied)
      joined.type = ScalarType::F64;
    uint64_t cellBytes = joined.sizeBytes();
    joined.value.resize(cellBytes * steps.size());
    std::span reals(reinterpret_cast<double *>(joined.value.data()),
                    isCopied ? 0 : joined.value.size() / sizeof(double));
    std::ranges::fill(reals, NAN);
    for (const Cell &cell : column.cells) {
      uint64_t offset =
          (std::ranges::lower_bound(steps, cell.step) - steps.begin()) *
          cellBytes;
      if (isCopied)
        std::ranges::copy(cell.value, joined.value.data() + offset);
      else
        std::ranges::copy(Attribute{"", cell.type, cell.value}.numbers(),
                          reals.data() + offset / sizeof(double));
    }
    return joined;
  }

  const TableOptions &options;
  std::set<int64_t> steps;
  std::map<Key, Gathered> columns;
};

} // namespace

std::string qualifiedNameOf(const Item &item) {
  if (!isOfOperator(item))
    return item.path;
  std::string_view folder = parentOf(parentOf(item.path));
  return std::string(
             leafOf(item.role == Role::Param ? folder : parentOf(folder))) +
         "." + shortNameOf(item);
}

Expected<StepTable> readStepTable(const OutputFolder &output,
                                  const std::string &service,
                                  const TableOptions &options) {
  TableBuilder builder(options);
  std::vector<int64_t> incomplete;
  Path series = seriesFile(output, service);
  for (int64_t step : output.steps(service)) {
    Path path = output.stepFile(service, step);
    Expected<InputFile> file = InputFile::open(path);
    auto items = !file                                 ? file.error()
                 : file->complete && isForSeries(path) ? readItems(*file)
                                                       : readSmallItems(*file);
    // A running job may have retired it, or moved it into the series.
    if (!items && access(path.c_str(), F_OK) != 0)
      continue;
    if (!items)
      return items.error();
    if (!file->complete)
      incomplete.push_back(step);
    std::set<std::string> fields;
    for (const InputField &each : file->fields)
      fields.insert(each.field.name);
    if (file->complete || options.takesIncomplete)
      builder.add(step, std::move(*items), fields);
  }
  if (access(series.c_str(), F_OK) == 0) {
    Expected<SeriesReader> reader = SeriesReader::open(series);
    if (!reader)
      return reader.error();
    std::set<std::string> fields;
    for (const Item &column : reader->layout().columns)
      if (column.role == Role::Field)
        fields.insert(column.path);
    Status read = reader->forEachRow([&](const Bytes &row) {
      if (int64_t step = SeriesLayout::stepOf(row); !builder.has(step))
        builder.add(step, reader->layout().itemsOf(row, /*withLabels=*/false),
                    fields);
      return Status();
    });
    if (!read)
      return read.error();
  }
  StepTable table = std::move(builder).finish();
  table.incomplete = std::move(incomplete);
  return table;
}

} // namespace ds
