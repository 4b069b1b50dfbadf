#include "Streams.h"

#include "Refusal.h"

#include <cstdio>
#include <cstdlib>
#include <map>
#include <mutex>

namespace ds::adios {
namespace {

struct Tap {
  ds_tap *handle = nullptr;
  std::map<std::string, Stream> streams;
};

struct Taps {
  std::mutex mutex;
  /// By rank and number of ranks, since each engine may have its communicator.
  std::map<std::pair<int, int>, Tap> all;
};

/// Never destroyed: an application's static objects may hold engines.
Taps &taps() {
  static Taps *const instance = new Taps;
  return *instance;
}

void finalizeTaps() {
  for (auto &[key, tap] : taps().all) {
    int status = tap.handle ? ds_finalize(tap.handle) : DS_OK;
    // A forked child has no tap to finalize.
    if (status != DS_OK && status != DS_ERR_STATE)
      std::fprintf(stderr, "ds-adios2: error: %s\n", ds_last_error());
    tap.handle = nullptr;
  }
}

} // namespace

std::shared_ptr<Stream> leaseStream(int rank, int ranks,
                                    const Options &options) {
  std::lock_guard lock(taps().mutex);
  Tap &tap = taps().all[{rank, ranks}];
  if (!tap.handle) {
    check(ds_init(rank, ranks, nullptr, &tap.handle));
    // After ds_init, so that it runs before the tap's own handler, which warns.
    std::atexit(finalizeTaps);
  }

  Stream &stream = tap.streams[options.stream];
  if (stream.engines > 0 && !options.isOpenPmdApi)
    throw Refusal("two engines are open on the stream '" + options.stream +
                  "'; give each IO its own with the parameter Stream");
  if (!stream.outlet.handle) {
    check(ds_open(tap.handle, options.stream.c_str(), &stream.outlet.handle));
    stream.outlet.rank = rank;
    stream.nextStep = options.firstStep.value_or(0);
  }
  ++stream.engines;
  return {&stream, [](Stream *leased) {
            std::lock_guard lock(taps().mutex);
            --leased->engines;
          }};
}

} // namespace ds::adios
