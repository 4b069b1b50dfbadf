#include "runtime/config/Config.h"

#include "runtime/config/Events.h"
#include "runtime/config/Schedule.h"
#include "runtime/config/StageKeys.h"
#include "runtime/support/Text.h"

#include <charconv>
#include <sched.h>
#include <unistd.h>

namespace ds {
namespace {

constexpr uint64_t maxConfigBytes = 1 << 20;
constexpr uint32_t maxLag = 1000, maxKeepLast = 1000;

constexpr unsigned maxThreads = 256;

double readOverhead(TomlReader &in, const toml::node &node) {
  return in.parsed(node, parseOverhead(in.text(node, "overhead")));
}

/// One number, or a string of ranges.
NumberRanges readRanges(TomlReader &in, const toml::node &node,
                        std::string_view key) {
  return in.parsed(
      node, NumberRanges::parse(node.is_integer()
                                    ? std::to_string(node.value_or(int64_t{0}))
                                    : in.text(node, key)));
}

Selection readSelection(TomlReader &in, const toml::table &table) {
  Selection selection;
  if (const toml::node *value = table.get("ranks"))
    selection.ranks = readRanges(in, *value, "ranks");
  if (const toml::node *value = table.get("steps"))
    selection.steps = readRanges(in, *value, "steps");
  if (const toml::node *value = table.get("every"))
    selection.every = in.count(*value, "every", 1, INT32_MAX);
  if (const toml::node *value = table.get("history"))
    selection.history = in.count(*value, "history", 0, maxHistory);
  // History is of no use to a service that is running.
  const toml::node *paused = table.get("paused");
  if (paused ? in.flag(*paused, "paused") : selection.history > 0)
    selection.pausedFrom = 0;
  return selection;
}

void readTap(TomlReader &in, const toml::node &node, TapConfig &tap) {
  const toml::table &table =
      in.table(node, "tap",
               {"method", "buffer", "when_full", "timeout", "rescue", "threads",
                "overhead"});
  if (const toml::node *value = table.get("method"))
    tap.method =
        Method(in.choice(*value, "method", {"staging", "log", "null"}));
  if (const toml::node *value = table.get("buffer"))
    tap.bufferBytes = in.sizeBytes(*value, "buffer");
  if (const toml::node *value = table.get("when_full"))
    tap.whenFull =
        WhenFull(in.choice(*value, "when_full", {"spill", "wait", "drop"}));
  if (const toml::node *value = table.get("timeout"))
    tap.timeout = in.duration(*value, "timeout");
  if (const toml::node *value = table.get("rescue"))
    tap.rescue = in.text(*value, "rescue");
  if (const toml::node *value = table.get("threads"))
    tap.threads = in.count(*value, "threads", 1, maxThreads);
  if (const toml::node *value = table.get("overhead"))
    tap.overhead = readOverhead(in, *value);
}

void readStagers(TomlReader &in, const toml::table &table,
                 StagingConfig &staging) {
  if (const toml::node *value = table.get("stagers")) {
    if (value->is_string())
      in.choice(*value, "stagers", {"per-node"});
    staging.stagers = value->is_string()
                          ? onePerNode
                          : in.count(*value, "stagers", 1, maxStagers);
  }
  if (const toml::node *value = table.get("launcher"))
    staging.launcher = in.names(*value, "launcher");
  if (const toml::node *value = table.get("core")) {
    staging.core = in.count(*value, "core", 0, CPU_SETSIZE - 1);
    staging.coreOrigin = in.origin(value->source());
  }
  if (const toml::node *value = table.get("files"))
    staging.files =
        Files(in.choice(*value, "files", {"auto", "shared", "per-stager"}));
  if (const toml::node *value = table.get("writers"))
    staging.writers = in.count(*value, "writers", 1, maxStagers);
  if (const toml::node *value = table.get("rank_timeout"))
    staging.rankTimeout = in.duration(*value, "rank_timeout");
  if (const toml::node *value = table.get("relaunches"))
    staging.relaunches = in.count(*value, "relaunches", 0, UINT32_MAX);
}

void readStaging(TomlReader &in, const toml::node &node,
                 StagingConfig &staging) {
  const toml::table &table =
      in.table(node, "staging",
               {"transport", "memory", "schedule", "priority", "patience",
                "interface", "provider", "stagers", "launcher", "core", "files",
                "writers", "rank_timeout", "relaunches"});
  if (const toml::node *value = table.get("transport"))
    staging.transport =
        Transport(in.choice(*value, "transport", {"auto", "shm", "fabric"}));
  if (const toml::node *value = table.get("memory"))
    staging.memoryBytes = in.sizeBytes(*value, "memory");
  readSchedule(in, table, staging);
  if (const toml::node *value = table.get("interface")) {
    staging.interface = in.text(*value, "interface");
    staging.interfaceOrigin = in.origin(value->source());
  }
  if (const toml::node *value = table.get("provider")) {
    staging.provider = in.text(*value, "provider");
    staging.providerOrigin = in.origin(value->source());
  }
  readStagers(in, table, staging);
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
      "input",    "operators", "params",      "bind",      "keep",    "place",
      "lag",      "sync",      "compression", "keep_last", "slice",   "vtkhdf",
      "overhead", "ranks",     "steps",       "every",     "history", "paused",
      "store",    "join",      "options",     "signals",   "ghosts"};
  for (const auto *more : {&actionKeys, &containerKeys})
    known.insert(known.end(), more->begin(), more->end());
  const toml::table &table = in.table(node, "service." + service.name, known);

  if (const toml::node *value = table.get("input")) {
    service.input = readInput(in, *value);
  } else {
    in.fail(key.source(),
            "the service " + quote(service.name) +
                " needs an 'input': the stream or service that it reads");
  }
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
  if (const toml::node *value = table.get("keep")) {
    service.keep = in.names(*value, "keep");
    service.keepOrigin = in.origin(value->source());
  }
  if (const toml::node *value = table.get("slice")) {
    service.slice = in.parsed(*value, Slice::parse(in.text(*value, "slice")));
    service.sliceOrigin = in.origin(value->source());
  }
  if (const toml::node *value = table.get("vtkhdf"))
    service.alsoVtkHdf = in.flag(*value, "vtkhdf");
  if (const toml::node *value = table.get("ghosts")) {
    service.keepsGhosts = in.flag(*value, "ghosts");
    if (service.keepsGhosts && (!service.operators.empty() || service.keep ||
                                !service.slice.ranges.empty()))
      in.fail(value->source(),
              "'ghosts' is for a service that stores its stream whole, with no "
              "'operators', 'keep' or 'slice'");
  }
  if (const toml::node *value = table.get("place")) {
    service.place = in.parsed(*value, Place::parse(in.text(*value, "place")));
    service.placeOrigin = in.origin(value->source());
  }
  if (const toml::node *value = table.get("overhead"))
    service.overhead = readOverhead(in, *value);
  service.selection = readSelection(in, table);
  if (const toml::node *value = table.get("lag"))
    service.lag = in.count(*value, "lag", 1, maxLag);
  if (const toml::node *value = table.get("sync"))
    service.sync = in.flag(*value, "sync");
  if (const toml::node *value = table.get("compression"))
    service.compression =
        Compression(in.choice(*value, "compression", compressionNames));
  if (service.alsoVtkHdf && service.compression == Compression::Zstandard)
    in.fail(table.get("vtkhdf")->source(),
            "VTK cannot read Zstandard, so 'vtkhdf' needs compression = "
            "\"deflate\" or \"none\"");
  if (const toml::node *value = table.get("keep_last")) {
    service.keepLast = in.count(*value, "keep_last", 1, maxKeepLast);
    // A step may go only once its successor would survive a crash.
    service.sync = true;
  }
  return service;
}

void readServices(TomlReader &in, const toml::node &node, Config &config) {
  const toml::table *table = node.as_table();
  if (!table)
    return in.fail(node.source(), "write each service as [service.NAME]");
  for (const auto &[name, value] : *table)
    config.services.push_back(readService(in, name, value, config));
}

} // namespace

Expected<Config> parseConfig(const SourceFile &file) {
  Config config{.file = file, .folder = Path(file.path).parent_path()};
  TomlReader in(file);
  const toml::table &table =
      in.table(in.root(), "",
               {"output", "sync", "restart", "tap", "staging", "service",
                "event", "streams", "pipeline"});
  if (const toml::node *value = table.get("output")) {
    config.output = in.text(*value, "output");
    config.outputOrigin = in.origin(value->source());
  }
  if (const toml::node *value = table.get("sync"))
    config.sync = in.flag(*value, "sync");
  if (const toml::node *value = table.get("restart"))
    config.restart = in.flag(*value, "restart");
  if (const toml::node *value = table.get("tap"))
    readTap(in, *value, config.tap);
  if (const toml::node *value = table.get("staging"))
    readStaging(in, *value, config.staging);
  if (const toml::node *value = table.get("service"))
    readServices(in, *value, config);
  if (const toml::node *value = table.get("event"))
    readEvents(in, *value, config);
  readPipeline(in, config);
  redirectEvents(config);
  for (const ServiceConfig &service : config.services)
    if (config.staging.files == Files::Shared &&
        service.compression != Compression::None)
      in.fail(table["staging"]["files"].node()->source(),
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
