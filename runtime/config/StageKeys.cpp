// Reads the keys that make a service a stage.

#include "runtime/config/KeyReader.h"
#include "runtime/config/Sections.h"

#include "runtime/support/Clock.h"
#include "runtime/support/Text.h"

#include <algorithm>

namespace ds {

const std::vector<std::string> actionKeys = {
    "sort", "top", "partition", "index", "plugin", "program", "forward"};
const std::vector<std::string> containerKeys = {
    "mpi",     "workers",   "min_workers", "max_workers", "priority",
    "latency", "essential", "retries",     "timeout",     "memory"};

namespace {

constexpr double maxRegions = 4096;
constexpr uint32_t maxBins = 1 << 16, maxRetries = 100;

class ActionReader : KeyReader {
public:
  using KeyReader::KeyReader;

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
    if (!isNative && !container.isMpi && !table.get("deposit"))
      in.fail(value->source(),
              "'mpi' is only for collective operators, plugins and programs");
    container.isMpi = in.flag(*value, "mpi") && !table.get("deposit");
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
