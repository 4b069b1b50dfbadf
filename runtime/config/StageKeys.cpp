// Reads the keys that make a service a stage.

#include "runtime/config/Sections.h"

#include "runtime/support/Clock.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <cmath>

namespace ds {

const std::vector<std::string> actionKeys = {"sort",    "top",    "partition",
                                             "deposit", "index",  "plugin",
                                             "program", "forward"};
const std::vector<std::string> containerKeys = {
    "mpi",     "workers",   "min_workers", "max_workers", "priority",
    "latency", "essential", "retries",     "timeout",     "memory"};

namespace {

constexpr double maxRegions = 4096, maxBoxBins = 1e12;
constexpr uint32_t maxBins = 1 << 16, maxRetries = 100;

class ActionReader {
public:
  ActionReader(TomlReader &in, const toml::node &node, const std::string &key)
      : in(in), node(node), key(key) {}

  action::Sort sort() {
    if (!node.is_table())
      return {someNames(node, key)};
    TomlTable table = open({"by", "descending"});
    action::Sort sort{someNames(need("by"), "by")};
    table.flag("descending", sort.descending);
    return sort;
  }

  action::Sort top(ServiceConfig &chain, bool hasChain) {
    TomlTable table = open({"field", "count", "smallest", "preselect"});
    std::string field = in.text(need("field"), "field");
    uint32_t count = in.count(need("count"), "count", 1, INT32_MAX);
    bool smallest = false, preselects = true;
    table.flag("smallest", smallest);
    table.flag("preselect", preselects);
    if (preselects && hasChain && !field.ends_with(']')) {
      std::string origin = in.origin(node.source()), op = "top_candidates";
      chain.operators.push_back({"std:" + op, origin});
      chain.bindings.push_back({op + ".top_value", {field}, origin, true});
      chain.params.push_back({op + ".top_count", {}, {int64_t{count}}, origin});
      chain.params.push_back({op + ".top_smallest", {}, {smallest}, origin});
    }
    return {{field}, !smallest, count};
  }

  action::Partition partition() {
    TomlTable table =
        open({"key", "position", "lo", "hi", "cells", "periodic"});
    if (!entries->contains("key")) {
      action::Partition partition;
      partition.regions = mesh(table, maxRegions, partition.isPeriodic);
      return partition;
    }
    if (entries->size() > 1)
      in.fail(node.source(), "'partition' goes by a 'key' or by regions, and "
                             "cannot do both");
    return {in.text(need("key"), "key")};
  }

  action::Deposit deposit() {
    TomlTable table =
        open({"position", "lo", "hi", "cells", "weights", "shape", "periodic"});
    action::Deposit deposit;
    deposit.mesh = mesh(table, maxBoxBins, deposit.isPeriodic);
    table.names("weights", deposit.weights);
    table.choice("shape", deposit.shape, {"nearest", "linear"});
    return deposit;
  }

  action::Index index() {
    if (!node.is_table())
      return {someNames(node, key)};
    TomlTable table = open({"fields", "bins"});
    action::Index index{someNames(need("fields"), "fields")};
    table.count("bins", index.bins, 2, maxBins);
    return index;
  }

  action::Plugin plugin(const Path &folder, const toml::node *options) {
    action::Plugin plugin{absolutePath(folder / in.text(node, key))};
    if (options)
      in.forEachName(*options, "options", [&](auto &name, auto &value) {
        plugin.options.push_back(
            value.is_string()
                ? action::PluginOption{name, value.value_or(std::string())}
                : action::PluginOption{name, {}, numbers(value, name)});
      });
    return plugin;
  }

  action::Program program() {
    if (!node.is_array())
      in.fail(node.source(), "'program' must be a program and its arguments, "
                             "such as [\"./bonds\", \"{step}\"]; there is no "
                             "shell");
    return {someNames(node, key)};
  }

private:
  TomlTable open(const std::vector<std::string> &known) {
    if (!node.is_table())
      in.fail(node.source(), quote(key) + " must be a table, such as { " +
                                 known.front() + " = ... }");
    TomlTable table = in.table(node, key, known);
    entries = &table.entries;
    return table;
  }

  const toml::node &need(std::string_view name) {
    const toml::node *value = entries->get(name);
    if (!value)
      in.fail(node.source(), quote(key) + " needs " + quote(name));
    return value ? *value : node;
  }

  std::vector<std::string> someNames(const toml::node &value,
                                     std::string_view name) {
    std::vector<std::string> names = in.names(value, name);
    if (names.empty())
      in.fail(value.source(), quote(name) + " is empty");
    return names;
  }

  std::vector<double> numbers(const toml::node &value,
                              const std::string &name) {
    std::vector<double> all;
    for (const ParamAssignment::Scalar &each : in.param(value, name).values)
      all.push_back(std::visit([](auto held) { return double(held); }, each));
    return all;
  }

  action::BinBox mesh(TomlTable &table, double mostCells, bool &isPeriodic) {
    action::BinBox mesh{someNames(need("position"), "position")};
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

  TomlReader &in;
  const toml::node &node;
  const std::string &key;
  const toml::table *entries = nullptr;
};

} // namespace

std::optional<action::Any> readAction(TomlReader &in, const TomlTable &table,
                                      const Path &folder, ServiceConfig &chain,
                                      bool readsAStream) {
  std::string key;
  for (const std::string &each : actionKeys)
    if (const toml::node *value = table.get(each)) {
      if (!key.empty())
        in.fail(value->source(), "a service cannot have both " + quote(key) +
                                     " and " + quote(each) +
                                     "; make one the input of another");
      key = each;
    }
  for (const char *each : {"options", "signals"})
    if (const toml::node *value = table.get(each); value && key != "plugin")
      in.fail(value->source(), quote(each) + " is only for a 'plugin'");
  if (key.empty())
    return std::nullopt;

  const toml::node &node = *table.get(key);
  ActionReader reader(in, node, key);
  if (key == "sort")
    return reader.sort();
  if (key == "top")
    return reader.top(chain, readsAStream || !chain.operators.empty());
  if (key == "partition")
    return reader.partition();
  if (key == "deposit")
    return reader.deposit();
  if (key == "index")
    return reader.index();
  if (key == "plugin")
    return reader.plugin(folder, table.get("options"));
  if (key == "program")
    return reader.program();
  return action::Forward{absolutePath(folder / in.text(node, key))};
}

Container readContainer(TomlReader &in, const TomlTable &table,
                        const action::Any &action) {
  using namespace action;
  bool isNative = std::holds_alternative<Plugin>(action) ||
                  std::holds_alternative<Program>(action);
  Container container{.isMpi = isCollective(action)};
  if (const toml::node *value = table.get("mpi")) {
    if (!isNative && !container.isMpi)
      in.fail(value->source(),
              "'mpi' is only for collective operators, plugins and programs");
    container.isMpi = in.flag(*value, "mpi");
  }
  table.count("min_workers", container.fewestWorkers, 1, maxWorkers);
  table.count("max_workers", container.mostWorkers, container.fewestWorkers,
              maxWorkers);
  table.count("workers", container.workers, container.fewestWorkers,
              container.mostWorkers);
  if (isNative && container.workers == 0)
    container.workers = container.fewestWorkers;
  if (const toml::node *value = table.get("priority")) {
    std::optional<int64_t> number = value->value_exact<int64_t>();
    if (!number || *number != int32_t(*number))
      in.fail(value->source(), "'priority' must be a whole number");
    container.priority = int32_t(number.value_or(0));
  }
  if (const toml::node *value = table.get("latency"))
    container.goalSeconds = secondsOf(in.duration(*value, "latency"));
  table.flag("essential", container.isEssential);
  table.count("retries", container.retries, 0, maxRetries);
  if (const toml::node *value = table.get("timeout"))
    container.timeoutSeconds = secondsOf(in.duration(*value, "timeout"));
  table.sizeBytes("memory", container.memoryBytes);
  return container;
}

Pool readPool(TomlReader &in, const toml::node &node) {
  TomlTable table =
      in.table(node, "pipeline", {"workers", "manage", "launcher", "hosts"});
  Pool pool;
  table.count("workers", pool.workers, 1, maxWorkers);
  table.flag("manage", pool.isManaged);
  table.names("launcher", pool.launcher);
  table.names("hosts", pool.hosts);
  if (std::ranges::any_of(pool.launcher, [](const std::string &word) {
        return word.find("{hosts}") != std::string::npos;
      }) == pool.hosts.empty())
    in.fail(node.source(),
            "'hosts' and a 'launcher' that has {hosts} in it need each other");
  return pool;
}

} // namespace ds
