// Times ds_begin to ds_end for a box that keeps a tenth of its input, beside a
// memcpy of that input, and checks every stored step against a plain loop.
//
//   ds run -c bench/box.toml -o OUT -- bench-box [MEGABYTES]

#include "runtime/format/Clock.h"
#include "runtime/format/OutputFolder.h"
#include "runtime/store/InputFile.h"

#include <algorithm>
#include <cstring>
#include <ds/tap.h>
#include <random>

namespace {

constexpr double edge = 0.4642; // As in box.toml.
constexpr int warmUpSteps = 3, timedSteps = 11;

struct Array {
  std::string name;
  size_t components = 1;
  std::vector<double> values;
};

/// The first three components, across its arrays, are the position.
struct Workload {
  std::string stream;
  std::vector<Array> arrays;
  size_t count = 0;
};

void require(bool holds, const std::string &otherwise) {
  if (!holds) {
    std::fprintf(stderr, "bench-box: %s\n", otherwise.c_str());
    std::exit(1);
  }
}

void check(int status) {
  require(status == DS_OK, status ? ds_last_error() : "");
}

Workload randomize(Workload workload, size_t sizeBytes) {
  size_t components = 0;
  for (const Array &array : workload.arrays)
    components += array.components;
  workload.count = sizeBytes / (components * sizeof(double));
  std::mt19937_64 random(ds::randomNumber());
  std::uniform_real_distribution<double> unit;
  for (Array &array : workload.arrays) {
    array.values.resize(workload.count * array.components);
    std::ranges::generate(array.values, [&] { return unit(random); });
  }
  return workload;
}

std::vector<Array> filterPlainly(const Workload &workload) {
  std::vector<Array> kept;
  for (const Array &array : workload.arrays)
    kept.push_back({array.name, array.components});
  size_t perArray = workload.arrays[0].components;
  for (size_t i = 0; i < workload.count; ++i) {
    bool inside = true;
    for (size_t axis = 0; axis < 3; ++axis) {
      double x = workload.arrays[axis / perArray]
                     .values[i * perArray + axis % perArray];
      inside = inside && x >= 0 && x < edge;
    }
    for (size_t a = 0; inside && a < kept.size(); ++a)
      std::copy_n(&workload.arrays[a].values[i * kept[a].components],
                  kept[a].components, std::back_inserter(kept[a].values));
  }
  return kept;
}

void checkStep(const ds::Path &path, const std::vector<Array> &expected) {
  ds::Expected<ds::InputFile> file = ds::InputFile::open(path);
  require(bool(file), file ? "" : file.error().message);
  const ds::RecordRange &range = file->blocks.at(0);
  std::vector<std::vector<double>> stored;
  std::vector<std::byte *> columns;
  for (const ds::Field &field : file->fields)
    columns.push_back(reinterpret_cast<std::byte *>(
        stored.emplace_back(range.count * field.components).data()));
  require(file->read(range, columns) && stored.size() == expected.size(),
          "cannot read " + path.native());
  for (const Array &array : expected) {
    auto field = std::ranges::find(file->fields, array.name, &ds::Field::name);
    require(field != file->fields.end() &&
                stored[field - file->fields.begin()] == array.values,
            array.name + " is wrong in " + path.native());
  }
}

template <class Work>
double timeMs(Work work) {
  ds::Instant start = ds::Clock::now();
  work();
  return std::chrono::duration<double, std::milli>(ds::Clock::now() - start)
      .count();
}

double median(std::vector<double> times) {
  times.erase(times.begin(), times.begin() + warmUpSteps);
  std::ranges::sort(times);
  return times[times.size() / 2];
}

void measure(ds_tap *tap, const Workload &workload,
             const ds::OutputFolder &output) {
  ds_stream *stream = nullptr;
  check(ds_open(tap, workload.stream.c_str(), &stream));
  std::vector<Array> copies = workload.arrays;
  std::vector<double> copyMs, blockedMs;
  for (int step = 0; step < warmUpSteps + timedSteps; ++step) {
    copyMs.push_back(timeMs([&] {
      for (size_t a = 0; a < copies.size(); ++a)
        std::memcpy(copies[a].values.data(), workload.arrays[a].values.data(),
                    copies[a].values.size() * sizeof(double));
    }));
    blockedMs.push_back(timeMs([&] {
      check(ds_begin(stream, step));
      for (const Array &array : workload.arrays)
        check(ds_put(stream, array.name.c_str(), DS_F64, array.values.data(),
                     workload.count, array.components, 0));
      check(ds_end(stream));
    }));
    // So that the stager's work overlaps neither of the timed spans.
    check(ds_flush(stream));
  }

  std::vector<Array> expected = filterPlainly(workload);
  for (int step = 0; step < warmUpSteps + timedSteps; ++step)
    checkStep(output.stepFile(workload.stream, step), expected);
  require(copies.back().values == workload.arrays.back().values,
          "the copy is wrong");
  size_t kept = expected[0].values.size() / expected[0].components;
  std::printf(
      "%-12s %7.1f %10.2f %11.2f %6.2f\n", workload.stream.c_str(),
      100.0 * static_cast<double>(kept) / static_cast<double>(workload.count),
      median(copyMs), median(blockedMs), median(blockedMs) / median(copyMs));
}

} // namespace

int main(int argc, char **argv) {
  const char *output = std::getenv("DS_OUTPUT");
  long megabytes = argc > 1 ? std::strtol(argv[1], nullptr, 10) : 200;
  require(output && megabytes > 0,
          "usage: ds run -c bench/box.toml -o OUT -- bench-box [MEGABYTES]");
  size_t sizeBytes = megabytes * 1'000'000;

  ds_tap *tap = nullptr;
  check(ds_init(0, 1, nullptr, &tap));
  std::printf("%ld MB in random order, median of %d\n%-12s %7s %10s %11s %6s\n",
              megabytes, timedSteps, "layout", "kept %", "memcpy ms",
              "blocked ms", "ratio");
  measure(tap, randomize({"interleaved", {{"x", 3}}}, sizeBytes), {output});
  measure(
      tap,
      randomize({"7-columns",
                 {{"px"}, {"py"}, {"pz"}, {"vx"}, {"vy"}, {"vz"}, {"mass"}}},
                sizeBytes),
      {output});
  measure(tap, randomize({"xyz-columns", {{"px"}, {"py"}, {"pz"}}}, sizeBytes),
          {output});
  check(ds_finalize(tap));
  return 0;
}
