// The workloads: what is put, which services run on it, and their rivals.
#pragma once

#include "bench/kernels/Yardstick.h"

#include <ds/tap.h>
#include <functional>
#include <string>
#include <vector>

namespace ds::bench {

struct Column {
  std::string name;
  ds_type type = DS_F64;
  size_t components = 1;
  /// An integer input is drawn from [0, range); any other from [0, 1).
  unsigned range = 1;
  /// Within an Atom, if the case has them.
  size_t offset = 0;
  /// For an output of <math.h>, whose last bits differ between libraries.
  double relativeError = 0;

  size_t recordBytes() const;
};

enum class Arrangement { Random, CellOrder, Atoms, Velocities, GhostedGrid };

struct Service {
  std::string name;
  std::string settings; ///< As in ds.toml; if empty, there is no such table.
};

struct Case {
  std::string name;
  std::vector<Column> inputs;
  /// Each stores the inputs, and then `outputs`.
  std::vector<Service> services;
  void (*plain)(Work *) = nullptr;
  std::vector<Column> outputs;
  /// The fastest of these counts.
  std::vector<Yardstick> yardsticks;
  Arrangement arrangement = Arrangement::Random;
  double param = 0;
  /// Where a step file has the features, and the param that `specialize` sets.
  std::string moments, histogram, settledParam;
  /// If given, the case has this size only, and starts with empty caches.
  size_t coldBytes = 0;
  /// The last so many inputs are needed only for the records that are kept.
  size_t onlyCopied = 0;
};

inline constexpr const char *streamName = "bench";

std::vector<Case> allCases();

/// A case's input, the same on every run.
class Input {
public:
  Input(const Case &workload, size_t sizeBytes);

  void put(ds_stream *stream) const;
  /// What `memcpy` has to copy; ghost cells do not count.
  size_t arrayBytes(size_t array) const;

  std::vector<std::vector<std::byte>> arrays;
  size_t count = 0;
  size_t gridSide = 0;

private:
  void sortByCell();

  const Case &workload;
};

[[noreturn]] void fail(const std::string &why);
void check(int status);

} // namespace ds::bench
