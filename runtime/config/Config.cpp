#include "runtime/config/Config.h"

#include "runtime/config/KeyReader.h"
#include "runtime/config/Reductions.h"
#include "runtime/config/Sections.h"
#include "runtime/support/Allocation.h"
#include "runtime/support/Text.h"

#include <charconv>
#include <sched.h>
#include <unistd.h>

namespace ds {
namespace {

constexpr uint32_t maxReaders = 1 << 20;

constexpr uint64_t maxConfigBytes = 1 << 20;
constexpr uint32_t maxKeepLast = 1000;

constexpr unsigned maxThreads = 256;

Selection readSelection(TomlReader &in, const TomlTable &table) {
  Selection selection;
  if (const toml::node *value = table.get("ranks"))
    selection.ranks = readRanges(in, *value, "ranks");
  if (const toml::node *value = table.get("steps"))
    selection.steps = readRanges(in, *value, "steps");
  table.count("every", selection.every, 1, INT32_MAX);
  table.count("history", selection.history, 0, maxHistory);
  // History is of no use to a service that is running.
  bool isPaused = selection.history > 0;
  table.flag("paused", isPaused);
  if (isPaused)
    selection.pausedFrom = 0;
  return selection;
}

void readTap(TomlReader &in, const toml::node &node, TapConfig &tap) {
  TomlTable table =
      in.table(node, "tap",
               {"method", "buffer", "when_full", "timeout", "rescue", "threads",
                "overhead", "device_memory"});
  table.choice("method", tap.method, {"staging", "log", "null"});
  table.sizeBytes("buffer", tap.bufferBytes);
  if (table.entries["device_memory"] == 0)
    tap.deviceMemoryBytes = 0;
  else
    table.sizeBytes("device_memory", tap.deviceMemoryBytes);
  table.choice("when_full", tap.whenFull, {"spill", "wait", "drop"});
  table.duration("timeout", tap.timeout);
  table.text("rescue", tap.rescue);
  table.count("threads", tap.threads, 1, maxThreads);
  table.parsed("overhead", tap.overhead, parseOverhead);
}

void readStaging(TomlReader &in, const toml::node &node,
                 StagingConfig &staging) {
  TomlTable table =
      in.table(node, "staging",
               {"transport", "memory", "schedule", "priority", "patience",
                "interface", "provider", "stagers", "launcher", "core", "files",
                "writers", "rank_timeout", "relaunches", "reader_memory"});
  table.choice("transport", staging.transport, {"auto", "shm", "fabric"});
  table.sizeBytes("memory", staging.memoryBytes);
  staging.readerMemoryBytes = staging.memoryBytes / 4;
  table.sizeBytes("reader_memory", staging.readerMemoryBytes);
  readSchedule(in, table, staging);
  table.text("interface", staging.interface);
  staging.interfaceOrigin = table.origin("interface");
  table.text("provider", staging.provider);
  staging.providerOrigin = table.origin("provider");
  if (table.entries["stagers"].is_string()) {
    in.choice(*table.get("stagers"), "stagers", {"per-node"});
    staging.stagers = onePerNode;
  } else {
    table.count("stagers", staging.stagers, 1, maxStagers);
  }
  table.names("launcher", staging.launcher);
  table.count("core", staging.core, 0, CPU_SETSIZE - 1);
  staging.coreOrigin = table.origin("core");
  table.choice("files", staging.files, {"auto", "shared", "per-stager"});
  table.count("writers", staging.writers, 1, maxStagers);
  table.duration("rank_timeout", staging.rankTimeout);
  table.count("relaunches", staging.relaunches, 0, UINT32_MAX);
}

/// The first, if there are two.
std::string readInput(TomlReader &in, const toml::node &node) {
  std::vector<std::string> names = node.is_array()
                                       ? in.names(node, "input")
                                       : std::vector{in.text(node, "input")};
  for (const std::string &name : names)
    if (Status named = checkName("stream", name); !named)
      in.fail(node.source(), named.error().message);
  if (names.size() != 1 && (names.size() != 2 || names[0] == names[1]))
    in.fail(node.source(),
            "'input' must be one name, or two different ones to join");
  return names.empty() ? "" : names.front();
}

ServiceConfig readService(TomlReader &in, const toml::key &key,
                          const toml::node &node, const Config &config) {
  ServiceConfig service{.name = std::string(key.str()),
                        .overhead = config.tap.overhead,
                        .sync = config.sync};
  if (Status named = checkName("service", service.name); !named)
    in.fail(key.source(), named.error().message);
  std::vector<std::string> known = {
      "input",   "operators", "params",   "bind",        "keep",
      "place",   "lag",       "sync",     "compression", "keep_last",
      "slice",   "vtkhdf",    "overhead", "ranks",       "steps",
      "every",   "history",   "paused",   "store",       "join",
      "options", "signals",   "ghosts",   "group",       "readers"};
  for (const auto *more : {&reductionKeys, &actionKeys, &containerKeys})
    known.insert(known.end(), more->begin(), more->end());
  TomlTable table = in.table(node, "service." + service.name, known);

  if (const toml::node *value = table.get("input"))
    service.input = readInput(in, *value);
  else
    in.fail(key.source(),
            "the service " + quote(service.name) +
                " needs an 'input': the stream or service that it reads");
  if (const toml::node *value = table.get("operators"))
    for (const toml::node *item : in.textList(*value, "operators"))
      service.operators.push_back(
          {in.text(*item, "operators"), in.origin(item->source())});
  if (const toml::node *value = table.get("params"))
    in.forEachName(*value, "params", [&](auto &name, auto &param) {
      service.params.push_back(in.param(param, name));
    });
  if (const toml::node *value = table.get("bind"))
    in.forEachName(*value, "bind", [&](auto &name, auto &fields) {
      service.bindings.push_back(
          {name, in.names(fields, "bind"), in.origin(fields.source())});
    });
  table.names("keep", service.keep);
  service.keepOrigin = table.origin("keep");
  table.parsed("slice", service.slice, Slice::parse);
  service.sliceOrigin = table.origin("slice");
  table.parsed("group", service.group, parseGroup);
  service.groupOrigin = table.origin("group");
  service.reduction = readReduction(in, table);
  table.flag("vtkhdf", service.alsoVtkHdf);
  table.flag("ghosts", service.keepsGhosts);
  if (service.keepsGhosts &&
      (!service.operators.empty() || service.keep ||
       !service.reduction.isEmpty() || !service.slice.ranges.empty() ||
       !service.group.empty()))
    in.fail(table.get("ghosts")->source(),
            "'ghosts' is for a service that stores its stream whole, with no "
            "'operators', 'keep', 'slice', 'group' or reduction");
  table.parsed("place", service.place, Place::parse);
  service.placeOrigin = table.origin("place");
  table.parsed("overhead", service.overhead, parseOverhead);
  service.selection = readSelection(in, table);
  table.count("lag", service.lag, 0, maxLag);
  table.flag("sync", service.sync);
  readCompression(table, service);
  table.count("keep_last", service.keepLast, 1, maxKeepLast);
  std::string store = table.entries["store"].value_or("");
  service.storesSeries = store == "series";
  service.storesInMemory = store == "memory";
  table.count("readers", service.readers, 1, maxReaders);
  if (service.readers > 0 && !service.storesInMemory)
    in.fail(table.get("readers")->source(),
            "'readers' is for a service with store = \"memory\"");
  // A step may go only once its successor would survive a crash.
  service.sync |= service.keepLast > 0;
  return service;
}

void readServices(TomlReader &in, const toml::node &node, Config &config) {
  const toml::table *table = node.as_table();
  if (!table)
    return in.fail(node.source(), "write each service as [service.NAME]");
  for (const auto &[name, value] : *table)
    config.services.push_back(readService(in, name, value, config));
}

/// So that blocks go to logs before the system kills for lack of memory. The
/// ranks' buffers take an eighth, and a stager with its readers' a third.
void fitDefaultsToLimit(Config &config) {
  static const std::optional<uint64_t> limitBytes = memoryLimit();
  if (!limitBytes)
    return;
  uint64_t &buffer = config.tap.bufferBytes,
           &memory = config.staging.memoryBytes;
  buffer = std::min(buffer, *limitBytes / 8 / localRanks().value_or(1));
  memory = std::min(memory, *limitBytes / 4);
  config.staging.readerMemoryBytes = memory / 4;
}

} // namespace

Expected<Config> parseConfig(const SourceFile &file) {
  Config config{.file = file, .folder = Path(file.path).parent_path()};
  fitDefaultsToLimit(config);
  TomlReader in(file);
  TomlTable table = in.table(in.root(), "",
                             {"output", "sync", "restart", "tap", "staging",
                              "service", "event", "streams", "pipeline"});
  table.text("output", config.output);
  config.outputOrigin = table.origin("output");
  table.flag("sync", config.sync);
  table.flag("restart", config.restart);
  if (const toml::node *value = table.get("tap"))
    readTap(in, *value, config.tap);
  if (const toml::node *value = table.get("staging"))
    readStaging(in, *value, config.staging);
  if (const toml::node *value = table.get("service"))
    readServices(in, *value, config);
  if (const toml::node *value = table.get("event"))
    readEvents(in, *value, config);
  readPipeline(in, config);
  for (const ServiceConfig &service : config.services)
    if (config.staging.files == Files::Shared && service.isCompressed())
      in.fail(table.entries["staging"]["files"].node()->source(),
              "stagers cannot share a compressed file, as " +
                  quote(service.name) + " would have them do");
  if (in.failure())
    return *in.failure();
  config.output = config.folder / config.output;
  if (!config.tap.rescue.empty())
    config.tap.rescue = config.folder / config.tap.rescue;
  return config;
}

Expected<Config> loadConfig(const Path &path, const Path &output,
                            const Path &copy) {
  SourceFile file{path.empty() ? jobVariable("DS_CONFIG") : path.native()};
  if (file.path.empty() && access("ds.toml", F_OK) == 0)
    file.path = "ds.toml";
  if (!file.path.empty()) {
    Expected<std::string> text =
        readFile(copy.empty() ? Path(file.path) : copy, maxConfigBytes);
    if (!text)
      return text.error();
    file.text = std::move(*text);
  }
  Expected<Config> config = parseConfig(file);
  if (!config)
    return config;
  if (!file.path.empty())
    config->file.path = absolutePath(file.path);
  if (Path chosen = output.empty() ? Path(jobVariable("DS_OUTPUT")) : output;
      !chosen.empty() && absolutePath(chosen) != absolutePath(config->output)) {
    config->output = chosen;
    config->outputOrigin.clear();
  }
  config->output = absolutePath(config->output);
  return config;
}

Expected<double> parseOverhead(const std::string &text) {
  if (text == "none")
    return 0.0;
  double percent = 0;
  std::string_view unit(
      std::from_chars(text.data(), text.data() + text.size(), percent).ptr);
  if ((unit == "%" || unit == " %") && percent > 0 && percent <= 100)
    return percent / 100;
  return Error{"'overhead' must be a share of the run time, such as \"1%\", or "
               "\"none\""};
}

Expected<std::string> parseGroup(const std::string &text) {
  // As h5ls shows a group, or as a shell completes a folder.
  size_t start = std::min(text.find_first_not_of('/'), text.size());
  std::string name = text.substr(start, text.find_last_not_of('/') + 1 - start);
  if (Status named = checkName("group", name); !named)
    return named.error();
  return name;
}

Status checkStreamName(const Config &config, const std::string &stream) {
  for (const ServiceConfig &service : config.services)
    if (service.name == stream && service.input != stream)
      return Error{"the stream " + quote(stream) +
                   " has the name of a service that reads " +
                   quote(service.input) + "; rename one of them"};
  if (config.pipeline)
    for (const StageConfig &stage : config.pipeline->stages)
      if (stage.service.name == stream)
        return Error{"the stream " + quote(stream) +
                     " has the name of a pipeline's stage; rename one of them"};
  return checkName("stream", stream);
}

std::string jobVariable(const std::string &name) {
  for (const std::string &spelling : {name, "OMPI_" + name})
    if (const char *value = std::getenv(spelling.c_str()); value && *value)
      return value;
  return "";
}

} // namespace ds
