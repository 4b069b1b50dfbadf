// Reads the [event.NAME] tables.

#include "runtime/config/Sections.h"

#include "runtime/support/Text.h"

#include <algorithm>

namespace ds {
namespace {

class EventReader {
public:
  EventReader(TomlReader &in, const Config &config) : in(in) {
    for (const ServiceConfig &service : config.services)
      services.push_back(service.name);
  }

  EventConfig read(const toml::key &key, const toml::node &node) {
    event = {std::string(key.str())};
    if (Status named = checkName("event", event.name); !named)
      in.fail(key.source(), named.error().message);
    TomlTable table =
        in.table(node, "event." + event.name,
                 {"when", "start", "stop", "set", "outputs", "run", "timeout"});
    table.choice("when", event.needsAllRanks, {"each", "all"});
    if (const toml::node *value = table.get("start"))
      readAction(*value, "start", Reconfiguration::Action::Resume);
    if (const toml::node *value = table.get("outputs"))
      readOutputs(*value);
    if (const toml::node *value = table.get("stop"))
      readAction(*value, "stop", Reconfiguration::Action::Pause);
    if (const toml::node *value = table.get("set"))
      readParams(*value);
    if (const toml::node *value = table.get("run"))
      readCommand(*value);
    table.duration("timeout", event.commandTimeout);
    return event;
  }

private:
  Reconfiguration &reconfigurationOf(const std::string &service,
                                     const toml::source_region &where) {
    if (std::ranges::count(services, service) == 0)
      in.fail(where, "there is no service " + quote(service) +
                         didYouMean(service, services));
    auto found = std::ranges::find(event.reconfigurations, service,
                                   &Reconfiguration::service);
    return found == event.reconfigurations.end()
               ? event.reconfigurations.emplace_back(Reconfiguration{service})
               : *found;
  }

  void readAction(const toml::node &node, std::string_view key,
                  Reconfiguration::Action action) {
    for (const toml::node *item : in.textList(node, key)) {
      Reconfiguration &reconfiguration =
          reconfigurationOf(in.text(*item, key), item->source());
      if (std::exchange(reconfiguration.action, action) !=
          Reconfiguration::Action::Set)
        in.fail(item->source(), "an event can start or stop " +
                                    quote(reconfiguration.service) +
                                    " only once");
    }
  }

  void readOutputs(const toml::node &node) {
    if (event.reconfigurations.empty())
      in.fail(node.source(), "'outputs' says how long 'start' lasts, and this "
                             "event starts nothing");
    for (Reconfiguration &reconfiguration : event.reconfigurations)
      reconfiguration.outputs = in.count(node, "outputs", 0, INT32_MAX);
  }

  void readParams(const toml::node &node) {
    if (!node.is_table())
      return in.fail(node.source(), "'set' must be a table of services, such "
                                    "as { hot = { cut = 3 } }");
    for (const auto &[service, params] : *node.as_table()) {
      Reconfiguration &reconfiguration =
          reconfigurationOf(std::string(service.str()), service.source());
      in.forEachName(params, "set." + reconfiguration.service,
                     [&](const std::string &name, const toml::node &value) {
                       reconfiguration.params.push_back(in.param(value, name));
                     });
    }
  }

  void readCommand(const toml::node &node) {
    if (!node.is_array() || node.as_array()->empty())
      return in.fail(node.source(),
                     "'run' must be a program and its arguments, such as "
                     "[\"touch\", \"STOP\"]; there is no shell");
    event.command = in.names(node, "run");
  }

  TomlReader &in;
  std::vector<std::string> services;
  EventConfig event;
};

} // namespace

void readEvents(TomlReader &in, const toml::node &node, Config &config) {
  if (!node.is_table())
    return in.fail(node.source(), "write each event as [event.NAME]");
  EventReader reader(in, config);
  for (const auto &[name, value] : *node.as_table())
    config.events.push_back(reader.read(name, value));
}

} // namespace ds
