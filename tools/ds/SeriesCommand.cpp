// `ds series`: a service's attributes, params and features, as a table.

#include "runtime/store/series/Series.h"
#include "runtime/store/series/StepTable.h"
#include "tools/ds/Commands.h"
#include "tools/ds/terminal/Csv.h"

#include <iostream>
#include <nlohmann/json.hpp>

namespace ds {
namespace {

/// The values of a column, in which a string is one.
struct ColumnValues {
  explicit ColumnValues(const Item &cells)
      : cells(cells), shape(datasetShapeOf(cells)),
        isText(shape.size() < cells.shape.size()) {
    for (uint64_t extent : shape)
      perStep *= extent;
  }

  std::string text(uint64_t index) const {
    uint64_t width = cells.shape.back();
    std::string padded(reinterpret_cast<const char *>(cells.value.data()) +
                           index * width,
                       width);
    return padded.substr(0, padded.find_last_not_of('\0') + 1);
  }
  std::string number(uint64_t index) const {
    std::string spelled;
    appendNumber(spelled, cells.type, cells.value, index);
    return spelled == "-nan" ? "nan" : spelled;
  }
  /// "[1][0]"
  std::string subscripts(uint64_t index) const {
    std::string all;
    for (size_t d = shape.size(); d-- > 0; index /= shape[d])
      all.insert(0, "[" + std::to_string(index % shape[d]) + "]");
    return all;
  }

  const Item &cells;
  std::vector<uint64_t> shape;
  bool isText;
  uint64_t perStep = 1;
};

void printCsv(std::ostream &out, const StepTable &table) {
  std::vector<ColumnValues> columns;
  Words line;
  for (const TableColumn &column : table.columns) {
    const ColumnValues &values = columns.emplace_back(column.cells);
    for (uint64_t i = 0; i < values.perStep; ++i)
      line.push_back(csvCell(column.name + values.subscripts(i)));
  }
  out << join(line, ",") << '\n';
  for (uint64_t row = 0; row < table.steps.size(); ++row) {
    line.clear();
    for (const ColumnValues &values : columns)
      for (uint64_t i = row * values.perStep; i < (row + 1) * values.perStep;
           ++i)
        line.push_back(values.isText ? csvCell(values.text(i))
                                     : values.number(i));
    out << join(line, ",") << '\n';
  }
}

std::string jsonText(const std::string &text) {
  return nlohmann::json(validUtf8(text)).dump();
}

/// Prints the values from `next` on as nested lists, and moves past them.
void printLists(std::ostream &out, const ColumnValues &values,
                std::span<const uint64_t> shape, uint64_t &next) {
  if (shape.empty()) {
    std::string one =
        values.isText ? jsonText(values.text(next)) : values.number(next);
    ++next;
    // JSON has no numbers for these.
    out << (one == "nan"                    ? "null"
            : one == "inf" || one == "-inf" ? jsonText(one)
                                            : one);
    return;
  }
  out << '[';
  for (uint64_t i = 0; i < shape[0]; ++i)
    printLists(out << (i > 0 ? "," : ""), values, shape.subspan(1), next);
  out << ']';
}

void printJsonTable(std::ostream &out, const StepTable &table) {
  for (const TableColumn &column : table.columns) {
    ColumnValues values(column.cells);
    std::vector<uint64_t> shape = values.shape;
    shape.insert(shape.begin(), table.steps.size());
    uint64_t next = 0;
    out << (&column == table.columns.data() ? "{" : ",\n")
        << jsonText(column.name) << ':';
    printLists(out, values, shape, next);
  }
  out << "}\n";
}

struct SeriesCommand {
  std::string output, service;
  bool json = false;

  void addOptions(CLI::App &app) {
    addOutputFolder(app, output);
    app.add_option("SERVICE", service, "The service")->required();
    app.add_flag("--json", json, "Print JSON, with a list for each column");
  }

  int run() const {
    OutputFolder folder{output};
    Expected<StepTable> table = readStepTable(folder, service);
    if (!table)
      return fail(table.error());
    if (!table->incomplete.empty())
      warn("steps that lack a rank are left out: " +
           listNumbers(table->incomplete));
    if (table->steps.empty()) {
      Expected<std::vector<StepFileName>> names = findStepFiles(folder);
      if (!names)
        return fail(names.error());
      std::set<std::string> others;
      for (const StepFileName &name : *names)
        others.insert(name.service);
      others.erase(service);
      return fail({"there are no complete steps of the service " +
                   quote(service) +
                   didYouMean(service, {others.begin(), others.end()})});
    }
    (json ? printJsonTable : printCsv)(std::cout, *table);
    return std::cout.flush() ? 0 : fail(systemError("print the table"));
  }
};

} // namespace

void addSeriesCommand(Commands &commands) {
  commands.add(SeriesCommand(), "series",
               "Print a service's features, params and attributes by step",
               {"ds series out tails", "ds series out probes --json"});
}

} // namespace ds
