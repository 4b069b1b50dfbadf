// Loads a plugin, and is the other side of <ds/plugin.h>.
#include "runtime/mpi/Presence.h"
#include "runtime/pipeline/worker/PluginStep.h"
#include "runtime/store/Hdf5.h"
#include "runtime/support/Text.h"
#include "runtime/tap/Arguments.h"

#include <algorithm>
#include <dlfcn.h>
#include <set>

#ifndef DS_WITHOUT_MPI
#include <mpi.h>
#endif

namespace ds {
namespace {

class PluginStage final : public StageExecutor {
public:
  PluginStage(const Stage &stage, const Communicator &comm)
      : stage(stage), plugin(std::get<action::Plugin>(stage.action)),
        comm(comm), view{makeTable(), this} {
    view.table.rank = int(comm.ownRank());
    view.table.ranks = int(comm.size());
  }

  ~PluginStage() override {
    if (stop)
      stop(&view.table);
#ifndef DS_WITHOUT_MPI
    if (hasStartedMpi)
      MPI_Finalize();
#endif
  }

  Status start() {
#ifdef DS_WITHOUT_MPI
    if (stage.container.isMpi)
      return Error{"a plugin with 'mpi' " + needsMpi()};
#else
    hasStartedMpi = stage.container.isMpi && comm.size() == 1;
    if (hasStartedMpi) {
      // HDF5 must start first, as in Communicator.
      hdf5::beginWork();
      MPI_Init(nullptr, nullptr);
    }
#endif
    void *library = dlopen(plugin.path.c_str(), RTLD_NOW | RTLD_GLOBAL);
    if (!library)
      return Error{"cannot load the plugin: " + std::string(dlerror())};
    takeStep = reinterpret_cast<Entry>(dlsym(library, "ds_plugin_step"));
    if (!takeStep)
      return Error{quote(plugin.path) + " does not define ds_plugin_step"};
    if (auto begin = reinterpret_cast<Entry>(dlsym(library, "ds_plugin_start")))
      if (Status started = call(begin, "ds_plugin_start"); !started)
        return started;
    stop = reinterpret_cast<void (*)(ds_stage *)>(
        dlsym(library, "ds_plugin_stop"));
    for (const action::PluginOption &option : plugin.options)
      if (std::ranges::count(askedFor, option.name) == 0)
        return Error{"the plugin has no option " + quote(option.name) +
                     didYouMean(option.name, askedFor)};
    return {};
  }

  Expected<WorkResult> perform(const Assignment &work) override {
    Expected<StepReader> reader =
        agreed(comm, StepReader::open(work.inputs[0]));
    if (!reader)
      return reader.error();
    PluginStep step(work.inputs[0], *reader, comm, work.task.step);
    current = &step;
    view.table.step = work.task.step;
    Status done = call(takeStep, "ds_plugin_step");
    current = nullptr;
    view.table.step = -1;
    Expected<Block> block = agreed(comm, done ? step.finish() : done.error());
    if (!block)
      return block.error();
    Expected<WorkResult> report = work.store({std::move(*block)});
    std::set<std::string> events;
    for (const std::vector<std::string> &each : comm.share(step.signals))
      events.insert(each.begin(), each.end());
    if (report)
      report->signals.assign(events.begin(), events.end());
    return report;
  }

private:
  using Entry = int (*)(ds_stage *);
  struct View {
    ds_stage table;
    PluginStage *owner;
  };

  Status call(Entry entry, const std::string &name) {
    lastFailure.clear();
    int code = entry(&view.table);
    if (code == DS_OK)
      return {};
    return Error{lastFailure.empty()
                     ? name + " returned " + std::to_string(code)
                     : lastFailure};
  }

  /// Runs what the plugin has asked for, unless one of `needed` is null.
  template <class Body>
  static int serve(ds_stage *table, const char *function,
                   std::initializer_list<const void *> needed, Body body) {
    PluginStage &self = *reinterpret_cast<View *>(table)->owner;
    int code = DS_ERR_ARGUMENT;
    Status done;
    try {
      if (std::ranges::count(needed, nullptr) > 0) {
        done = Error{"it was given a null pointer"};
      } else if constexpr (std::is_invocable_v<Body, PluginStage &>) {
        done = body(self);
      } else if (self.current) {
        done = body(*self.current);
      } else {
        done = Error{"it can be called only from ds_plugin_step"};
        code = DS_ERR_STATE;
      }
    } catch (const std::bad_alloc &) {
      done = Error{"there is no memory left"};
      code = DS_ERR_SYSTEM;
    }
    if (!done)
      self.lastFailure = function + (": " + done.error().message);
    return done ? DS_OK : code;
  }

  template <class Put>
  static int put(ds_stage *table, const char *function, const void *needed,
                 const char *name, const ds_type &type, Put body) {
    return serve(table, function, {name, needed}, [&](PluginStep &step) {
      Expected<ScalarType> scalar = scalarTypeOf(type, name);
      return scalar ? body(step, *scalar) : scalar.error();
    });
  }

  const action::PluginOption *option(const std::string &name) {
    askedFor.push_back(name);
    auto found =
        std::ranges::find(plugin.options, name, &action::PluginOption::name);
    return found == plugin.options.end() ? nullptr : &*found;
  }

  Status readNumbers(const std::string &name, std::span<double> values) {
    const action::PluginOption *given = option(name);
    if (given && (given->text || given->numbers.size() != values.size()))
      return Error{"the option " + quote(name) + " must be " +
                   plural(values.size(), "number")};
    if (given)
      std::ranges::copy(given->numbers, values.begin());
    return {};
  }

  Status readText(const std::string &name, const char *&text) {
    const action::PluginOption *given = option(name);
    if (given && !given->text)
      return Error{"the option " + quote(name) + " must be a string"};
    text = given ? given->text->c_str() : text;
    return {};
  }

  Status signal(const std::string &event) const {
    if (!current)
      return Error{"it can be called only from ds_plugin_step"};
    if (std::ranges::count(stage.signals, event) == 0)
      return Error{"the service's 'signals' in ds.toml do not list " +
                   quote(event)};
    current->signals.push_back(event);
    return {};
  }

  static ds_stage makeTable() {
    ds_stage table{DS_PLUGIN_VERSION, -1};
    table.number_option = [](ds_stage *s, const char *name, double *values,
                             size_t count) {
      return serve(s, "number_option", {name, values}, [&](PluginStage &self) {
        return self.readNumbers(name, {values, count});
      });
    };
    table.text_option = [](ds_stage *s, const char *name, const char **text) {
      return serve(s, "text_option", {name, text}, [&](PluginStage &self) {
        return self.readText(name, *text);
      });
    };
    table.get = [](ds_stage *s, const char *name, ds_values *values) {
      return serve(s, "get", {name, values},
                   [&](PluginStep &step) { return step.get(name, *values); });
    };
    table.get_whole = [](ds_stage *s, const char *name, ds_values *values) {
      return serve(s, "get_whole", {name, values}, [&](PluginStep &step) {
        return step.get(name, *values, /*isWhole=*/true);
      });
    };
    table.get_attr = [](ds_stage *s, const char *name, ds_values *values) {
      return serve(s, "get_attr", {name, values}, [&](PluginStep &step) {
        step.getAttribute(name, *values);
        return Status();
      });
    };
    table.put = [](ds_stage *s, const char *name, ds_type type,
                   const void *data, size_t count, size_t components,
                   size_t stride) {
      return put(s, "put", s, name, type, [&](PluginStep &step, auto scalar) {
        return step.putRecords(name, scalar, data, count, components, stride);
      });
    };
    table.put_grid = [](ds_stage *s, const char *name, ds_type type,
                        const void *data, const ds_box *box) {
      return put(s, "put_grid", box, name, type,
                 [&](PluginStep &step, auto scalar) {
                   Expected<Domain> domain = domainOf(*box, name);
                   return domain ? step.putPatch(name, scalar, data, *domain)
                                 : domain.error();
                 });
    };
    table.put_array = [](ds_stage *s, const char *name, ds_type type,
                         const void *data, size_t count) {
      return put(s, "put_array", s, name, type,
                 [&](PluginStep &step, auto scalar) {
                   return step.putArray(name, scalar, data, count);
                 });
    };
    table.put_attr = [](ds_stage *s, const char *name, ds_type type,
                        const void *value, size_t count) {
      return put(s, "put_attr", s, name, type,
                 [&](PluginStep &step, auto scalar) {
                   return step.putAttribute(name, scalar, value, count);
                 });
    };
    table.keep = [](ds_stage *s, const char *name) {
      return serve(s, "keep", {}, [&](PluginStep &step) {
        if (!name)
          step.keepTheRest();
        return name ? step.keep(name) : Status();
      });
    };
    table.signal = [](ds_stage *s, const char *event) {
      return serve(s, "signal", {event},
                   [&](PluginStage &self) { return self.signal(event); });
    };
    table.fail = [](ds_stage *s, const char *message) -> int {
      reinterpret_cast<View *>(s)->owner->lastFailure = message ? message : "";
      return DS_ERR_ARGUMENT;
    };
    return table;
  }

  const Stage &stage;
  const action::Plugin &plugin;
  const Communicator &comm;
  View view;
  Entry takeStep = nullptr;
  void (*stop)(ds_stage *) = nullptr;
  [[maybe_unused]] bool hasStartedMpi = false;
  PluginStep *current = nullptr;
  std::vector<std::string> askedFor;
  std::string lastFailure;
};

} // namespace

MadeExecutor makePlugin(const WorkerSetup &setup, const Communicator &comm) {
  auto plugin = std::make_unique<PluginStage>(setup.stage, comm);
  if (Status started = comm.agree(plugin->start()); !started)
    return started.error();
  return {std::move(plugin)};
}

} // namespace ds
