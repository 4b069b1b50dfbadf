#include "runtime/store/catalog/QueriedFeatures.h"

#include "runtime/model/Paths.h"
#include "runtime/store/series/StepTable.h"

#include <algorithm>

namespace ds {
namespace {

/// Whether it has a dot before a letter, as no number with a fraction does.
bool mayNameStatistic(const std::string &condition) {
  return std::ranges::adjacent_find(condition, [](char dot, char next) {
           return dot == '.' && next >= 'a' && next <= 'z';
         }) != condition.end();
}

void addStatistics(StepEntry &entry, const StepTable &table) {
  auto row = std::ranges::lower_bound(table.steps, entry.step);
  if (row == table.steps.end() || *row != entry.step)
    return;
  for (const auto &[name, qualifiedName, cells] : table.columns) {
    if (cells.role != Item::Role::Feature)
      continue;
    uint64_t sizeBytes = cells.sizeBytes();
    Bytes value =
        copyBytes(cells.value.data() + (row - table.steps.begin()) * sizeBytes,
                  sizeBytes);
    for (const std::string &each : std::set{name, qualifiedName})
      entry.attributes.push_back({each, cells.type, value});
  }
}

} // namespace

void addQueriedFeatures(Catalog &catalog, const OutputFolder &output,
                        const std::string &condition) {
  if (!mayNameStatistic(condition))
    return;
  TableOptions options{.takesIncomplete = true};
  options.isWanted = [&](const Item &item) {
    return item.role == Item::Role::Feature &&
           condition.find(std::string(leafOf(parentOf(item.path))) + ".") !=
               std::string::npos;
  };
  std::string service;
  Expected<StepTable> table = StepTable();
  for (StepEntry &entry : catalog.steps) {
    if (std::exchange(service, entry.service) != entry.service) {
      table = readStepTable(output, service, options);
      if (!table)
        catalog.unreadable.push_back(table.error());
    }
    if (table)
      addStatistics(entry, *table);
  }
}

} // namespace ds
