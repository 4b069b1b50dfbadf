// Finds out which services read which, and cuts them into stages.
#include "runtime/config/Sections.h"
#include "runtime/support/Text.h"

#include <algorithm>

namespace ds {
namespace {

class Wiring {
public:
  Wiring(TomlReader &in, Config &config) : in(in), config(config) {
    for (ServiceConfig &service : std::exchange(config.services, {})) {
      std::string name = service.name;
      const toml::table &table = *in.root()["service"][name].as_table();
      declared[name] = {std::move(service), &table,
                        in.names(*table.get("input"), "input")};
    }
    if (const toml::node *value = in.root().get("streams"))
      streams = in.names(*value, "streams");
    if (const toml::node *value = in.root().get("pipeline")) {
      pipeline.pool = readPool(in, *value);
      pipeline.poolOrigin = in.origin(value->source());
    }
  }

  void connect() {
    for (const auto &[name, each] : declared)
      visit(name);
    for (const auto &[name, each] : declared)
      checkUse(each);
    if (pipeline.stages.empty())
      return;
    // An event acts on the first piece of a service that has several.
    for (EventConfig &event : config.events)
      for (Reconfiguration &each : event.reconfigurations)
        each.service = firstPieceOf(each.service, pipeline.unstored);
    config.pipeline = std::make_shared<PipelineConfig>(std::move(pipeline));
  }

private:
  struct Declared {
    ServiceConfig service;
    const toml::table *table = nullptr;
    std::vector<std::string> inputs;
    bool isDone = false, isRead = false;

    const toml::source_region &at(std::string_view key) const {
      return table->get(key)->source();
    }
  };

  /// Null if the name is a stream's. A service may be named for its stream.
  Declared *producerOf(const std::string &name) {
    if (auto found = declared.find(name); found != declared.end())
      return found->second.inputs == std::vector{name} ? nullptr
                                                       : &found->second;
    auto whole = declared.find(name.substr(0, name.rfind('.')));
    return whole != declared.end() && whole->second.table->contains("partition")
               ? &whole->second
               : nullptr;
  }

  /// Streams need not be declared, so most mistakes can only be suspected.
  void checkStream(const Declared &reader, const std::string &stream) {
    if (streams && std::ranges::count(*streams, stream) > 0)
      return;
    std::vector<std::string> others;
    bool hasOtherReader = false;
    for (const auto &[name, each] : declared) {
      if (&each == &reader)
        continue;
      hasOtherReader |= each.inputs == std::vector{stream};
      if (each.inputs != std::vector{stream})
        others.push_back(name);
    }
    std::string hint = didYouMean(stream, others);
    if (streams)
      in.fail(reader.at("input"),
              "there is no service " + quote(stream) +
                  ", and 'streams' lacks it" +
                  (hint.empty() ? didYouMean(stream, *streams) : hint));
    else if (!hasOtherReader &&
             (reader.inputs.size() > 1 || !hint.empty() ||
              std::ranges::count(others, stream.substr(0, stream.rfind('.'))) >
                  0))
      in.fail(reader.at("input"),
              "there is no service " + quote(stream) + hint +
                  " (if it is a stream, list it in 'streams')");
  }

  void checkPart(const Declared &reader, const std::string &input) {
    size_t dot = input.rfind('.');
    std::string part = input.substr(dot + 1);
    if (!action::Partition::isPartName(part))
      in.fail(reader.at("input"), quote(input.substr(0, dot)) +
                                      " can have no part " + quote(part) +
                                      "; a part is a number, or 'outside'");
  }

  void visit(const std::string &name) {
    Declared &each = declared.at(name);
    if (each.isDone || in.failure())
      return;
    if (auto first = std::ranges::find(path, name); first != path.end()) {
      std::string cycle;
      for (; first != path.end(); ++first)
        cycle += quote(*first) + " reads ";
      return in.fail(declared.at(path.back()).at("input"),
                     "the services form a cycle: " + cycle + quote(name));
    }
    path.push_back(name);
    for (const std::string &input : each.inputs) {
      if (Declared *producer = producerOf(input)) {
        producer->isRead = true;
        if (input != producer->service.name)
          checkPart(each, input);
        visit(producer->service.name);
      } else {
        checkStream(each, input);
      }
    }
    path.pop_back();
    each.isDone = true;
    cut(each);
  }

  std::string hide(const Declared &each, const std::string &name) {
    if (declared.contains(name))
      in.fail(declared.at(name).table->source(),
              "the name " + quote(name) + " is needed for a part of " +
                  quote(each.service.name));
    if (Status named = checkName("service", name); !named)
      in.fail(each.table->source(), named.error().message);
    return pipeline.unstored.emplace_back(name);
  }

  StageInput connectTo(const Declared &each, const std::string &input) {
    if (const Declared *producer = producerOf(input))
      return {producer->service.name, input};
    std::string name = hide(each, each.service.name + "." + input);
    config.services.push_back(
        {.name = name, .input = input, .sync = each.service.sync});
    return {name, name};
  }

  action::Join readJoin(const Declared &each) {
    const toml::node *how = each.table->get("join");
    if (how && each.inputs.size() == 1)
      in.fail(how->source(), "'join' needs two inputs, as in input = [\"a\", "
                             "\"b\"]");
    return {how && in.choice(*how, "join", {"records", "apart"}) == 1};
  }

  void cut(const Declared &each) {
    ServiceConfig chain = each.service;
    bool isJoin = each.inputs.size() > 1;
    bool readsAStream = !isJoin && !producerOf(chain.input);
    action::Join join = readJoin(each);
    std::optional<action::Any> last =
        readAction(in, {in, *each.table}, config.folder, chain, readsAStream);
    // A collective operator takes its group by itself, with no copy.
    bool needsGroupTaken =
        !chain.group.empty() && !(last && action::isCollective(*last));
    bool hasChain = readsAStream || (!isJoin && !last) ||
                    !chain.operators.empty() || !chain.params.empty() ||
                    !chain.bindings.empty() || chain.keep ||
                    !chain.slice.ranges.empty() || !chain.reduction.isEmpty() ||
                    needsGroupTaken;
    if (chain.reduction.window && (!readsAStream || last))
      in.fail(each.at("window"), "'window' is for a service that reads a "
                                 "stream, and that needs no workers");
    // The keys of workers move a reduction from the taps to a stage.
    Reduction inWorkers;
    if (readsAStream && !last && chain.reduction && !chain.reduction.window &&
        std::ranges::any_of(containerKeys, [&](const std::string &key) {
          return each.table->contains(key);
        })) {
      inWorkers = std::exchange(chain.reduction, {});
      last = action::Chain();
    }
    if (readsAStream && !last)
      for (const std::string &key : containerKeys)
        if (each.table->contains(key))
          in.fail(each.at(key),
                  quote(key) + " is for a service that has workers; " +
                      quote(chain.name) + " runs in the taps and stagers");

    std::vector<action::Any> actions;
    if (isJoin)
      actions.emplace_back(join);
    if (hasChain)
      actions.emplace_back(action::Chain());
    if (last)
      actions.push_back(*last);
    std::vector<StageInput> inputs;
    for (size_t i = 0; !readsAStream && i < each.inputs.size(); ++i)
      inputs.push_back(connectTo(each, each.inputs[i]));
    Container container = readContainer(in, {in, *each.table}, actions.back());
    for (size_t i = 0; i < actions.size(); ++i) {
      bool isChain = hasChain && i == size_t(isJoin);
      StageConfig stage{
          isChain ? chain
                  : ServiceConfig{.reduction = inWorkers, .sync = chain.sync},
          inputs, actions[i], container};
      stage.origin = in.origin(each.table->source());
      stage.service.selection = i == 0 ? chain.selection : Selection();
      if (i + 1 == actions.size())
        finishAsLast(each, stage);
      else
        finishAsPiece(
            hide(each, chain.name + (isChain ? chainSuffix : joinSuffix)),
            stage);
      inputs = {{stage.service.name, stage.service.name}};
      if (stage.inputs.empty())
        config.services.push_back(std::move(stage.service));
      else
        pipeline.stages.push_back(std::move(stage));
    }
  }

  void finishAsLast(const Declared &each, StageConfig &stage) {
    ServiceConfig &service = stage.service;
    service.name = each.service.name;
    service.group = each.service.group;
    service.groupOrigin = each.service.groupOrigin;
    service.compression = each.service.compression;
    service.codecs = each.service.codecs;
    service.keepLast = each.service.keepLast;
    service.alsoVtkHdf = each.service.alsoVtkHdf;
    service.storesSeries = each.service.storesSeries;
    if (const toml::node *value = each.table->get("signals"))
      stage.signals = in.names(*value, "signals");
    if (!std::holds_alternative<action::Chain>(stage.action))
      for (const char *key : {"place", "overhead", "lag"})
        if (each.table->contains(key) &&
            stage.inputs[0].producer != service.name + chainSuffix)
          in.fail(each.at(key), quote(key) + " is for operators, and " +
                                    quote(service.name) + " has none");
  }

  static void finishAsPiece(const std::string &name, StageConfig &stage) {
    stage.service.name = name;
    stage.service.compression = Compression::None;
    stage.service.codecs.clear();
    stage.service.keepLast = 0;
    stage.service.alsoVtkHdf = stage.service.storesSeries = false;
    stage.container.isMpi = false;
    stage.container.workers = stage.container.fewestWorkers = 1;
    stage.container.mostWorkers = maxWorkers;
  }

  void checkMemory(const Declared &each) {
    const std::string name = quote(each.service.name);
    const ServiceConfig &service = each.service;
    for (auto [key, isSet] : {std::pair("keep_last", service.keepLast > 0),
                              {"vtkhdf", service.alsoVtkHdf},
                              {"ghosts", service.keepsGhosts},
                              {"window", service.reduction.window.has_value()}})
      if (isSet)
        in.fail(each.at(key), quote(key) + " needs files, and " + name +
                                  " has store = \"memory\"");
    if (std::ranges::any_of(service.codecs, &FieldCodec::isLossy))
      in.fail(each.at("compression"),
              name + " has store = \"memory\", and a reader must get the same "
                     "values from a file as from there; use a lossless codec");
    if (each.isRead)
      in.fail(each.at("store"),
              "another service reads " + name +
                  ", and needs a file for each step; for a live reader, add a "
                  "second service on the same stream");
    if (each.inputs.size() > 1 || producerOf(service.input) ||
        std::ranges::any_of(*each.table, [](const auto &entry) {
          return std::ranges::count(actionKeys, entry.first.str()) +
                     std::ranges::count(containerKeys, entry.first.str()) >
                 0;
        }))
      in.fail(each.at("store"), "store = \"memory\" is for a service that "
                                "reads a stream, and that needs no workers");
  }

  void checkSeries(const Declared &each) {
    if (!each.service.storesSeries)
      return in.fail(each.at("store"),
                     "'store' must be true, false, \"series\" or \"memory\"");
    for (auto [key, isSet] :
         {std::pair("compression", each.service.isCompressed()),
          {"keep_last", each.service.keepLast > 0},
          {"vtkhdf", each.service.alsoVtkHdf},
          {"ghosts", each.service.keepsGhosts},
          {"partition", each.table->contains("partition")},
          {"index", each.table->contains("index")},
          {"forward", each.table->contains("forward")}})
      if (isSet)
        in.fail(each.at(key), quote(key) + " needs a file for each step, and " +
                                  quote(each.service.name) +
                                  " has store = \"series\"");
    if (each.isRead)
      in.fail(each.at("store"),
              "another service reads " + quote(each.service.name) +
                  ", and needs a file for each step; give it store = false, "
                  "and let a third service store it as a series");
  }

  void checkUse(const Declared &each) {
    const std::string &name = each.service.name;
    if (each.isRead && each.table->contains("forward"))
      in.fail(each.at("forward"),
              quote(name) + " is forwarded, so no service here can read it");
    for (const char *key : {"compression", "keep_last", "vtkhdf"})
      if (each.table->contains(key) && each.table->contains("forward"))
        in.fail(each.at(key), quote(name) + " has no files here; set " +
                                  quote(key) + " where it is forwarded to");
    if (each.service.reduction.window &&
        (each.isRead || each.service.keepLast > 0))
      in.fail(each.at("window"), quote(name) + " has a window, and so cannot " +
                                     (each.isRead ? "be read by another service"
                                                  : "have 'keep_last'"));
    if (each.isRead && each.service.keepLast > 0)
      in.fail(each.at("keep_last"),
              "'keep_last' could delete a step of " + quote(name) +
                  " before it has been read; use store = false, and another "
                  "service to keep the last steps");
    for (const auto &[other, unused] : declared)
      if (each.table->contains("partition") && other.starts_with(name + "."))
        in.fail(each.at("partition"), "the name " + quote(other) +
                                          " is needed for a part of " +
                                          quote(name));
    const toml::node *store = each.table->get("store");
    if (each.service.storesInMemory)
      return checkMemory(each);
    if (store && store->is_string())
      return checkSeries(each);
    if (!store || in.flag(*store, "store") || each.table->contains("forward"))
      return;
    if (!each.isRead)
      in.fail(store->source(),
              quote(name) + " is not stored, and no service reads it");
    if (each.table->contains("partition"))
      in.fail(store->source(), "the parts of a partition are always stored");
    pipeline.unstored.push_back(name);
  }

  TomlReader &in;
  Config &config;
  std::map<std::string, Declared> declared;
  std::optional<std::vector<std::string>> streams;
  std::vector<std::string> path; ///< Of the services being visited.
  PipelineConfig pipeline;
};

} // namespace

void readPipeline(TomlReader &in, Config &config) {
  if (!in.failure())
    Wiring(in, config).connect();
}

} // namespace ds
