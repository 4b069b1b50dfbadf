#include "runtime/config/KeyReader.h"

#include "runtime/support/Text.h"

#include <cmath>

namespace ds {

NumberRanges readRanges(TomlReader &in, const toml::node &node,
                        std::string_view key) {
  return in.parsed(
      node, NumberRanges::parse(node.is_integer()
                                    ? std::to_string(node.value_or(int64_t{0}))
                                    : in.text(node, key)));
}

TomlTable KeyReader::open(const std::vector<std::string> &known) {
  if (!node.is_table())
    in.fail(node.source(), quote(key) + " must be a table, such as { " +
                               known.front() + " = ... }");
  TomlTable table = in.table(node, key, known);
  entries = &table.entries;
  return table;
}

const toml::node &KeyReader::need(std::string_view name) {
  const toml::node *value = entries->get(name);
  if (!value)
    in.fail(node.source(), quote(key) + " needs " + quote(name));
  return value ? *value : node;
}

std::vector<std::string> KeyReader::someNames(const toml::node &value,
                                              std::string_view name) {
  std::vector<std::string> names = in.names(value, name);
  if (names.empty())
    in.fail(value.source(), quote(name) + " is empty");
  return names;
}

std::vector<double> KeyReader::numbers(const toml::node &value,
                                       const std::string &name) {
  std::vector<double> all;
  for (const ParamAssignment::Scalar &each : in.param(value, name).values)
    all.push_back(std::visit([](auto held) { return double(held); }, each));
  return all;
}

Mesh KeyReader::mesh(TomlTable &table, double mostCells, bool &isPeriodic) {
  Mesh mesh{someNames(need("position"), "position")};
  bool hasBounds = entries->contains("lo") || entries->contains("hi");
  if (hasBounds) {
    mesh.lo = numbers(need("lo"), "lo");
    mesh.hi = numbers(need("hi"), "hi");
  }
  table.flag("periodic", isPeriodic);
  mesh.followsCell = isPeriodic || !entries->contains("periodic");
  std::vector<double> cells = numbers(need("cells"), "cells");
  size_t dims = cells.size();
  if (dims < 1 || dims > 3 ||
      (hasBounds && (mesh.lo.size() != dims || mesh.hi.size() != dims)) ||
      (mesh.position.size() != 1 && mesh.position.size() != dims)) {
    in.fail(node.source(),
            "'lo', 'hi' and 'cells' need a number for each of one to three "
            "dimensions, and 'position' one field or one for each");
    return mesh;
  }
  double total = 1;
  for (size_t d = 0; d < dims; ++d) {
    total *= cells[d];
    if (!(cells[d] >= 1 && total <= mostCells) ||
        cells[d] != std::floor(cells[d]))
      in.fail(need("cells").source(),
              "'cells' must be whole numbers from 1, whose product is at "
              "most " +
                  std::to_string(int64_t(mostCells)));
    else
      mesh.cells.push_back(int64_t(cells[d]));
    if (double width = hasBounds ? mesh.hi[d] - mesh.lo[d] : 1;
        !(width > 0) || !std::isfinite(width))
      in.fail(need("hi").source(),
              "each of 'hi' must be finite, and above that of 'lo'");
  }
  return mesh;
}

} // namespace ds
