#include "runtime/store/import/DumpAtoms.h"

#include "runtime/store/DumpVectors.h"
#include "runtime/support/Lists.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstring>

namespace ds {
namespace {

ScalarType typeOfColumn(std::string_view name) {
  if (name == "id" || name == "mol")
    return ScalarType::I64;
  constexpr std::string_view small[] = {"type", "proc", "procp1",
                                        "ix",   "iy",   "iz"};
  return std::ranges::count(small, name) > 0 ? ScalarType::I32
                                             : ScalarType::F64;
}

template <class T>
bool parseWhole(std::string_view word, T &value) {
  word.remove_prefix(word.starts_with('+'));
  auto [end, failure] = std::from_chars(word.begin(), word.end(), value);
  return failure == std::errc() && end == word.end();
}

template <class T>
bool appendNumber(std::string_view word, Bytes &to) {
  T value{};
  if (!parseWhole(word, value))
    return false;
  const auto *bytes = reinterpret_cast<const std::byte *>(&value);
  to.insert(to.end(), bytes, bytes + sizeof(value));
  return true;
}

/// Into the cell, along its periodic edges.
void wrap(PeriodicCell::Vector &x, const PeriodicCell &cell) {
  PeriodicCell::Vector rest = x;
  for (size_t d = x.size(); d-- > 0;) {
    PeriodicCell::Vector edge = cell.edge(d);
    double scaled = (rest[d] - cell.lo[d]) / edge[d];
    double images = cell.isPeriodic[d] ? std::floor(scaled) : 0;
    for (size_t e = 0; e <= d; ++e) {
      rest[e] -= scaled * edge[e];
      x[e] -= images * edge[e];
    }
  }
}

PeriodicCell::Vector unscaled(const PeriodicCell::Vector &scaled,
                              const PeriodicCell &cell) {
  PeriodicCell::Vector x = cell.lo;
  for (size_t d = 0; d < x.size(); ++d)
    for (size_t e = 0; e <= d; ++e)
      x[e] += scaled[d] * cell.edge(d)[e];
  return x;
}

} // namespace

bool parseNumber(std::string_view word, double &value) {
  return parseWhole(word, value);
}

bool parseNumber(std::string_view word, int64_t &value) {
  return parseWhole(word, value);
}

DumpColumns::DumpColumns(std::vector<std::string> given,
                         std::span<const std::string_view> sample)
    : names(std::move(given)) {
  for (size_t i = 0; i < names.size(); ++i)
    if (double value = 0; names[i] == "element" || names[i] == "typelabel" ||
                          (names[i] == "type" && i < sample.size() &&
                           !parseNumber(sample[i], value)))
      skipped.push_back("the column " + quote(names[i]) + " is not numbers");
    else
      untaken.emplace(names[i], i);
  for (const DumpVector &vector : dumpVectors) {
    std::string field(vector.field);
    std::vector<std::string> columns = vector.columns();
    // LAMMPS calls a dipole's magnitude `mu`.
    take(field == "mu" && untaken.contains("mu") ? "dipole" : field,
         typeOfColumn(columns[0]), columns);
  }
  for (const std::string &name : names) {
    if (!name.ends_with("[1]"))
      continue;
    std::string stem = name.substr(0, name.size() - 3);
    std::vector<std::string> columns;
    for (std::string next = name; untaken.contains(next);
         next = stem + "[" + std::to_string(columns.size() + 1) + "]")
      columns.push_back(next);
    if (columns.size() > 1 && !untaken.contains(stem))
      take(stem, ScalarType::F64, columns);
  }
  for (const std::string &name : keysOf(untaken)) {
    std::string field = name;
    std::erase(field, ']');
    std::ranges::replace(field, '[', '_');
    take(field, typeOfColumn(name), {name});
  }
}

void DumpColumns::take(const std::string &field, ScalarType type,
                       const std::vector<std::string> &columns) {
  if (!std::ranges::all_of(
          columns, [&](const auto &name) { return untaken.contains(name); }))
    return;
  sources.push_back({{field, type, uint32_t(columns.size())},
                     transformed(columns, [&](const std::string &name) {
                       return untaken.extract(name).mapped();
                     })});
}

bool DumpColumns::has(std::string_view field) const {
  return std::ranges::any_of(
      sources, [&](const Source &each) { return each.field.name == field; });
}

std::string_view DumpColumns::sourceOfPositions() const {
  for (std::string_view name : {"xs", "xu", "xsu"})
    for (const Source &each : sources)
      if (each.field.name == name && each.field.components == 3 && !has("x"))
        return name;
  return {};
}

std::vector<Field> DumpColumns::fields() const {
  std::vector<Field> all = transformed(sources, &Source::field);
  if (!sourceOfPositions().empty())
    all.push_back({"x", ScalarType::F64, 3});
  return all;
}

Expected<std::map<std::string, Bytes>>
DumpColumns::read(DumpText &text, uint64_t count,
                  const PeriodicCell &cell) const {
  std::map<std::string, Bytes> all;
  auto places = transformed(sources, [&](const Source &source) {
    Bytes &bytes = all[source.field.name];
    bytes.reserve(count * source.field.recordBytes());
    return &bytes;
  });
  for (uint64_t atom = 0; atom < count; ++atom) {
    if (!text.next())
      return text.failure().value_or(
          Error{"it has changed since it was opened"});
    const std::vector<std::string_view> &words = text.words();
    if (words.size() != names.size())
      return text.errorHere("there are " + plural(words.size(), "value") +
                            " for " + plural(names.size(), "column"));
    for (size_t i = 0; i < sources.size(); ++i) {
      ScalarType type = sources[i].field.type;
      auto append = type == ScalarType::F64   ? appendNumber<double>
                    : type == ScalarType::I64 ? appendNumber<int64_t>
                                              : appendNumber<int32_t>;
      for (size_t column : sources[i].columns)
        if (!append(words[column], *places[i]))
          return text.errorHere(quote(names[column]) + " is " +
                                quote(words[column]) + ", which is no " +
                                nameOf(type));
    }
  }
  std::string from(sourceOfPositions());
  if (from.empty())
    return all;
  Bytes &positions = all["x"] = all.at(from);
  for (PeriodicCell::Vector x; count-- > 0;) {
    std::memcpy(&x, &positions[count * sizeof(x)], sizeof(x));
    if (from != "xu")
      x = unscaled(x, cell);
    if (from != "xs")
      wrap(x, cell);
    std::memcpy(&positions[count * sizeof(x)], &x, sizeof(x));
  }
  return all;
}

} // namespace ds
