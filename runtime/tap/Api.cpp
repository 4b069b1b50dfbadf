// The C API: checks each call, and lets no exception out.

#include "runtime/support/Text.h"
#include "runtime/tap/Arguments.h"
#include "runtime/tap/Handles.h"
#include "runtime/tap/ProcessPhases.h"

#include <algorithm>
#include <cfenv>
#include <cstring>
#include <ds/tap.h>

using namespace ds;

namespace {

/// A plain array, so that reporting a lack of memory needs none.
thread_local char lastError[2048];

int fail(int code, const char *call, const char *message) {
  std::snprintf(lastError, sizeof(lastError), "%s: %s", call, message);
  return code;
}

/// Even encoding a double can trip the application's floating-point traps, so
/// calls, and the threads that they start, run in the default environment.
class DefaultFloatEnvironment {
public:
  DefaultFloatEnvironment() {
    std::fegetenv(&hosts);
    std::fesetenv(FE_DFL_ENV);
  }
  ~DefaultFloatEnvironment() { std::fesetenv(&hosts); }

private:
  std::fenv_t hosts{};
};

/// The body returns an error code; `refuse` makes one and notes its message.
/// This alone will do for a body with no floating-point arithmetic.
template <class Body>
int caught(const char *call, Body body) noexcept {
  auto refuse = [call](int code, const Error &error) {
    return fail(code, call, error.message.c_str());
  };
  try {
    return body(refuse);
  } catch (const std::bad_alloc &) {
    return fail(DS_ERR_SYSTEM, call, "out of memory");
  } catch (const std::exception &failure) {
    return fail(DS_ERR_SYSTEM, call, failure.what());
  }
}

template <class Body>
int guarded(const char *call, Body body) noexcept {
  DefaultFloatEnvironment environment;
  return caught(call, body);
}

Error isNull(const char *parameter) { return {quote(parameter) + " is null"}; }

/// Gives `body` the tap, which ds_finalize leaves alone until it returns.
template <class Refuse, class Body>
int withTap(ds_tap *handle, Refuse refuse, Body body) {
  if (!handle)
    return refuse(DS_ERR_ARGUMENT, isNull("tap"));
  TapCall call(*handle);
  return call.refusal() ? refuse(DS_ERR_STATE, {call.refusal()})
                        : body(*handle->tap);
}

template <class Refuse, class Body>
int withTapOf(ds_stream *s, Refuse refuse, Body body) {
  return s ? withTap(&s->owner, refuse, body)
           : refuse(DS_ERR_ARGUMENT, isNull("stream"));
}

/// The same, with the stream to itself.
template <class Refuse, class Body>
int withStream(ds_stream *s, Refuse refuse, Body body) {
  return withTapOf(s, refuse, [&](Tap &tap) -> int {
    std::lock_guard lock(s->mutex);
    return body(tap);
  });
}

Error noOpenStep(const ds_stream &stream) {
  return {"no step of " + quote(stream.position.name) +
          " is open; call ds_begin first"};
}

int hint(const char *call, ds_tap *tap, Hint event) {
  return caught(call, [&](auto refuse) -> int {
    return withTap(tap, refuse, [&](Tap &own) -> int {
      own.hint(event);
      return DS_OK;
    });
  });
}

/// What the put calls share. `add` is given the open step and the type.
template <class Add>
int put(const char *call, ds_stream *s, const char *name, const ds_type &type,
        Add add) {
  return caught(call, [&](auto refuse) -> int {
    return withStream(s, refuse, [&](Tap &) -> int {
      if (!name)
        return refuse(DS_ERR_ARGUMENT, isNull("name"));
      if (!s->step)
        return refuse(DS_ERR_STATE, noOpenStep(*s));
      Expected<ScalarType> scalar = scalarTypeOf(type, name);
      Status added = scalar ? add(*s->step, *scalar) : scalar.error();
      return added ? DS_OK : refuse(DS_ERR_ARGUMENT, added.error());
    });
  });
}

} // namespace

const char *ds_last_error(void) { return lastError; }

int ds_init(int rank, int ranks, const char *config, ds_tap **tap) {
  return guarded("ds_init", [&](auto refuse) -> int {
    if (!tap)
      return refuse(DS_ERR_ARGUMENT, isNull("tap"));
    *tap = nullptr;
    if (rank < 0 || rank >= ranks || ranks > maxRanks)
      return refuse(DS_ERR_ARGUMENT,
                    {"there is no rank " + std::to_string(rank) + " among " +
                     std::to_string(ranks) +
                     (ranks == 0 ? "; is MPI running, and the communicator "
                                   "not null?"
                                 : "")});
    Expected<Config> loaded = loadConfig(config ? config : "");
    if (!loaded)
      return refuse(DS_ERR_CONFIG, loaded.error());
    auto made = std::make_unique<Tap>(std::move(*loaded), rank, ranks);
    if (Status started = made->start(); !started)
      return refuse(DS_ERR_IO, started.error());
    *tap = makeHandle(std::move(made));
    return DS_OK;
  });
}

int ds_open(ds_tap *tap, const char *name, ds_stream **stream) {
  return guarded("ds_open", [&](auto refuse) -> int {
    if (!stream)
      return refuse(DS_ERR_ARGUMENT, isNull("stream"));
    *stream = nullptr;
    return withTap(tap, refuse, [&](Tap &own) -> int {
      if (!name)
        return refuse(DS_ERR_ARGUMENT, isNull("name"));
      std::lock_guard lock(tap->streamsMutex);
      if (!tap->streams.contains(name)) {
        Expected<StreamPosition> position = own.open(name);
        if (!position)
          return refuse(DS_ERR_ARGUMENT, position.error());
        tap->streams.try_emplace(name, *tap, std::move(*position));
      }
      *stream = &tap->streams.at(name);
      return DS_OK;
    });
  });
}

int ds_begin(ds_stream *s, int64_t step) {
  return caught("ds_begin", [&](auto refuse) -> int {
    return withStream(s, refuse, [&](Tap &tap) -> int {
      auto named = [&](int64_t number) {
        return "step " + std::to_string(number) + " of " +
               quote(s->position.name);
      };
      if (s->step)
        return refuse(DS_ERR_STATE, {named(s->step->step) +
                                     " is still open; call ds_end first"});
      if (step < 0)
        return refuse(DS_ERR_ARGUMENT, {named(step) + " is negative"});
      if (step <= s->position.lastStep)
        return refuse(DS_ERR_ARGUMENT,
                      {named(step) + " does not come after step " +
                       std::to_string(s->position.lastStep)});
      s->position.began = Clock::now();
      s->step.emplace(step, tap.ownRank(), s->position.lastFields,
                      s->position.lasting.attributes());
      return DS_OK;
    });
  });
}

int ds_put(ds_stream *s, const char *name, ds_type type, const void *data,
           size_t count, size_t components, size_t stride) {
  return put("ds_put", s, name, type, [&](OpenStep &step, ScalarType scalar) {
    return step.addField(name, scalar, data, count, components, stride);
  });
}

int ds_put_grid(ds_stream *s, const char *name, ds_type type, const void *data,
                const ds_box *box) {
  return put(
      "ds_put_grid", s, name, type,
      [&](OpenStep &step, ScalarType scalar) -> Status {
        Expected<Domain> domain = box ? domainOf(*box, name) : isNull("box");
        return domain ? step.addPatch(name, scalar, data, std::move(*domain))
                      : domain.error();
      });
}

int ds_put_array(ds_stream *s, const char *name, ds_type type, const void *data,
                 size_t count) {
  return put("ds_put_array", s, name, type,
             [&](OpenStep &step, ScalarType scalar) {
               return step.addArray(name, scalar, data, count);
             });
}

int ds_put_attr(ds_stream *s, const char *name, ds_type type, const void *value,
                size_t count) {
  return put("ds_put_attr", s, name, type,
             [&](OpenStep &step, ScalarType scalar) {
               return step.addAttribute(name, scalar, value, count);
             });
}

int ds_alloc(ds_stream *s, size_t bytes, void **data) {
  return guarded("ds_alloc", [&](auto refuse) -> int {
    if (!data)
      return refuse(DS_ERR_ARGUMENT, isNull("data"));
    *data = nullptr;
    return withStream(s, refuse, [&](Tap &tap) -> int {
      if (bytes > maxColumnBytes)
        return refuse(DS_ERR_ARGUMENT,
                      {"no block has " + std::to_string(bytes) +
                       " bytes; is the size negative?"});
      Expected<std::byte *> lent = tap.lend(s->position, bytes);
      if (!lent)
        return refuse(DS_ERR_SYSTEM, lent.error());
      *data = *lent;
      return DS_OK;
    });
  });
}

int ds_is_on_device(const void *data) {
  return caught("ds_is_on_device",
                [&](auto) -> int { return Devices::hidesFromHost(data); }) == 1;
}

int ds_copy(ds_stream *s, void *to, const void *from, size_t bytes) {
  return guarded("ds_copy", [&](auto refuse) -> int {
    return withStream(s, refuse, [&](Tap &) -> int {
      if (bytes > 0 && (!to || !from))
        return refuse(DS_ERR_ARGUMENT, isNull(to ? "from" : "to"));
      if (Expected<bool> found = Devices::isOnDevice(from, bytes); !found)
        return refuse(DS_ERR_ARGUMENT, {"'from' " + found.error().message});
      Status copied =
          s->position.devices->copy({static_cast<std::byte *>(to), bytes},
                                    static_cast<const std::byte *>(from));
      return copied ? DS_OK : refuse(DS_ERR_IO, copied.error());
    });
  });
}

int ds_set_device_stream(ds_stream *s, void *deviceStream) {
  return caught("ds_set_device_stream", [&](auto refuse) -> int {
    return withStream(s, refuse, [&](Tap &) -> int {
      s->position.devices->stream = deviceStream;
      return DS_OK;
    });
  });
}

int ds_end(ds_stream *s) {
  return guarded("ds_end", [&](auto refuse) -> int {
    return withStream(s, refuse, [&](Tap &tap) -> int {
      if (!s->step)
        return refuse(DS_ERR_STATE, noOpenStep(*s));
      // The step is over even if this throws.
      auto close = [](ds_stream *stream) { stream->step.reset(); };
      std::unique_ptr<ds_stream, decltype(close)> closer(s);
      if (s->step->usesDevice)
        flushBeforeDriverEnds();
      Status written = tap.write(s->position, std::move(*s->step));
      closer.reset();
      tap.addBlockedTime(Clock::now() - s->position.began);
      return written ? DS_OK : refuse(DS_ERR_IO, written.error());
    });
  });
}

int ds_cancel(ds_stream *s) {
  return caught("ds_cancel", [&](auto refuse) -> int {
    return withStream(s, refuse, [&](Tap &) -> int {
      return std::exchange(s->step, std::nullopt)
                 ? DS_OK
                 : refuse(DS_ERR_STATE, noOpenStep(*s));
    });
  });
}

int ds_flush(ds_stream *s) {
  return guarded("ds_flush", [&](auto refuse) -> int {
    return withTapOf(s, refuse, [&](Tap &tap) -> int {
      Status flushed = tap.flush();
      return flushed ? DS_OK : refuse(DS_ERR_IO, flushed.error());
    });
  });
}

int ds_finalize(ds_tap *tap) {
  return guarded("ds_finalize", [&](auto refuse) -> int {
    if (!tap)
      return refuse(DS_ERR_ARGUMENT, isNull("tap"));
    TapCall call(*tap, TapCall::Kind::Last);
    if (call.refusal())
      return refuse(DS_ERR_STATE, {call.refusal()});
    std::unique_ptr<Tap> owned = std::move(tap->tap);
    Status finished = owned->finish(), ended;
    for (auto &[name, stream] : tap->streams) {
      if (stream.step)
        ended = Error{"step " + std::to_string(stream.step->step) + " of " +
                      quote(name) + " was never ended, and is not stored"};
      stream.step.reset();
      stream.position = {};
    }
    if (!finished)
      return refuse(DS_ERR_IO, finished.error());
    return ended ? DS_OK : refuse(DS_ERR_STATE, ended.error());
  });
}

int ds_compute_begin(ds_tap *tap) {
  return hint("ds_compute_begin", tap, Hint::ComputeBegins);
}

int ds_compute_end(ds_tap *tap) {
  return hint("ds_compute_end", tap, Hint::ComputeEnds);
}

int ds_iteration(ds_tap *tap) {
  return hint("ds_iteration", tap, Hint::Iteration);
}

int ds_signal(ds_tap *tap, const char *event) {
  return guarded("ds_signal", [&](auto refuse) -> int {
    return withTap(tap, refuse, [&](Tap &own) -> int {
      if (!event)
        return refuse(DS_ERR_ARGUMENT, isNull("event"));
      if (Status named = checkName("event", event); !named)
        return refuse(DS_ERR_ARGUMENT, named.error());
      own.signal(event);
      return DS_OK;
    });
  });
}

int ds_get_event(ds_stream *s, const char *event, int64_t *count) {
  return guarded("ds_get_event", [&](auto refuse) -> int {
    if (!count)
      return refuse(DS_ERR_ARGUMENT, isNull("count"));
    *count = 0;
    return withTapOf(s, refuse, [&](Tap &tap) -> int {
      if (!event)
        return refuse(DS_ERR_ARGUMENT, isNull("event"));
      auto plan = tap.settledPlan(s->position.name, "").value_or(Plan());
      if (!plan)
        return refuse(DS_ERR_IO, plan.error());
      for (const EventCount &each : plan->events)
        if (each.name == event)
          *count = int64_t(each.count);
      return DS_OK;
    });
  });
}

int ds_get_param(ds_stream *s, const char *service, const char *name,
                 double *values, size_t count) {
  return guarded("ds_get_param", [&](auto refuse) -> int {
    return withTapOf(s, refuse, [&](Tap &tap) -> int {
      if (!service)
        return refuse(DS_ERR_ARGUMENT, isNull("service"));
      if (!name || !values)
        return refuse(DS_ERR_ARGUMENT, isNull(name ? "values" : "name"));
      auto plan = tap.settledPlan(s->position.name, service)
                      .value_or(Error{"there is no stager"});
      if (!plan)
        return refuse(DS_ERR_IO, plan.error());
      const PlannedService *planned = plan->find(service);
      if (!planned)
        return refuse(DS_ERR_ARGUMENT, {"no service " + quote(service) +
                                        " reads " + quote(s->position.name)});
      Expected<const Param *> param = findParam(planned->params, name);
      if (!param)
        return refuse(DS_ERR_ARGUMENT, param.error());
      std::vector<double> found = valuesOf(**param);
      if (found.size() != count)
        return refuse(DS_ERR_ARGUMENT, {"the param " + quote(name) + " has " +
                                        plural(found.size(), "value") +
                                        ", not " + std::to_string(count)});
      std::ranges::copy(found, values);
      return DS_OK;
    });
  });
}

int ds_get_last_step(ds_stream *s, int64_t *step, int64_t *furthest) {
  return guarded("ds_get_last_step", [&](auto refuse) -> int {
    if (!step)
      return refuse(DS_ERR_ARGUMENT, isNull("step"));
    *step = -1;
    return withStream(s, refuse, [&](Tap &tap) -> int {
      LastSteps found = tap.lastStepsOf(s->position);
      *step = found.last;
      if (furthest)
        *furthest = found.furthest;
      return DS_OK;
    });
  });
}

void ds_communication_begin(void) {
  caught("ds_communication_begin", [](auto) -> int {
    ProcessPhases::instance().beginCommunication();
    return DS_OK;
  });
}

void ds_communication_end(void) {
  caught("ds_communication_end", [](auto) -> int {
    ProcessPhases::instance().endCommunication();
    return DS_OK;
  });
}
