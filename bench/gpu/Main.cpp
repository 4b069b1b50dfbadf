// ds run -- bench-gpu [--bytes N] [--repeats N] [--cub LIBRARY]
//
// An application whose records are on a GPU. It times the services of ds.toml
// beside a copy of everything to pinned memory, and checks their files.
#include "bench/gpu/KernelAlone.h"
#include "test/device/CudaApi.h"
#include "test/device/TestGpu.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <dlfcn.h>
#include <ds/read.h>
#include <numeric>
#include <random>
#include <unistd.h>

namespace {

using ds::test::checkCuda;
using Record = std::array<double, 3>;

void check(int code, const char *(*explain)() = ds_last_error) {
  if (code != DS_OK)
    throw std::runtime_error(explain());
}

void require(bool holds, const std::string &what) {
  if (!holds)
    throw std::runtime_error("WRONG: " + what);
}

/// The first runs compile, check, pin pages and find the cut of `tails`.
constexpr int warmUps = 3;

double medianSeconds(
    int repeats, const std::function<void()> &timed,
    const std::function<void()> &between = [] {}) {
  std::vector<double> times;
  for (int i = 0; i < warmUps + repeats; ++i) {
    auto start = std::chrono::steady_clock::now();
    timed();
    if (i >= warmUps)
      times.push_back(std::chrono::duration<double>(
                          std::chrono::steady_clock::now() - start)
                          .count());
    between();
  }
  std::ranges::sort(times);
  return times[times.size() / 2];
}

double timeCopy(const void *from, size_t sizeBytes, int repeats) {
  size_t pageBytes = sysconf(_SC_PAGESIZE),
         room = (sizeBytes / pageBytes + 1) * pageBytes;
  std::unique_ptr<void, void (*)(void *)> to(
      std::aligned_alloc(pageBytes, room), std::free);
  checkCuda(cuMemHostRegister_v2(to.get(), room, 0));
  double seconds = medianSeconds(repeats, [&] {
    checkCuda(
        cuMemcpyDtoHAsync_v2(to.get(), CUdeviceptr(from), sizeBytes, nullptr));
    checkCuda(cuStreamSynchronize(nullptr));
  });
  checkCuda(cuMemHostUnregister(to.get()));
  return seconds;
}

double timeStream(ds_tap *tap, const char *name, const char *field,
                  const void *records, size_t count, int repeats) {
  ds_stream *stream = nullptr;
  check(ds_open(tap, name, &stream));
  int64_t step = 0;
  return medianSeconds(
      repeats,
      [&] {
        check(ds_begin(stream, step++));
        check(ds_put(stream, field, DS_F64, records, count, 3, 0));
        check(ds_end(stream));
      },
      [&] { check(ds_flush(stream)); });
}

/// The window of ds.toml, on a grid whose sums fit in the default
/// 'device_memory'. Each step's cells begin a number later in the records.
class MeanOverTime {
public:
  MeanOverTime(ds_tap *tap, const std::vector<Record> &records)
      : numbers(records[0].data()) {
    auto rows = int64_t(std::min<size_t>(records.size() / 256, 1 << 15));
    box = {.dims = 2, .global = {rows, 256}, .count = {rows, 256}};
    check(ds_open(tap, "fields", &stream));
  }

  /// All outputs but the last.
  void time(int repeats) {
    auto onGpu = copyNumbers();
    double seconds =
        medianSeconds(outputs - 1 - warmUps, [&] { write(onGpu.get()); });
    std::printf("%-20s %10.3f ms  %7.3f of a copy of its grid\n",
                "mean over time", 1e3 * seconds,
                seconds /
                    timeCopy(onGpu.get(), cells() * sizeof(double), repeats));
  }

  /// The sums must outlast the context.
  void finishAfterReset() {
    CUcontext context = nullptr;
    checkCuda(cuDevicePrimaryCtxReset_v2(0));
    checkCuda(cuDevicePrimaryCtxRetain(&context, 0));
    checkCuda(cuCtxPushCurrent_v2(context));
    write(copyNumbers().get());
  }

  std::vector<double> expected() const {
    std::vector<double> means(cells());
    for (size_t i = 0; i < means.size(); ++i)
      means[i] =
          std::accumulate(numbers + i, numbers + i + outputs, 0.0) / outputs;
    return means;
  }

private:
  static constexpr int outputs = 11;

  size_t cells() const { return box.count[0] * box.count[1]; }
  std::shared_ptr<std::byte> copyNumbers() const {
    return ds::test::copyToGpu(
        std::as_bytes(std::span(numbers, cells() + outputs)));
  }
  void write(const std::byte *onGpu) {
    check(ds_begin(stream, step + 1));
    check(ds_put_grid(stream, "T", DS_F64, onGpu + step++ * sizeof(double),
                      &box));
    check(ds_end(stream));
  }

  const double *numbers;
  ds_box box{};
  ds_stream *stream = nullptr;
  int64_t step = 0;
};

/// From the service's newest step.
template <class T>
std::vector<T> readStored(const char *service, const char *name) {
  ds_reader *reader = nullptr;
  ds_step *step = nullptr;
  const ds_field *field = nullptr;
  auto read = [](int code) { check(code, ds_read_last_error); };
  read(ds_read_open("out", service, 0, &reader));
  read(ds_read_newest(reader, &step));
  read(ds_describe_field(step, name, &field));
  std::vector<T> values(field->shape[0] *
                        (field->kind == DS_GRID ? field->shape[1] : 1));
  ds_box whole{.dims = 2,
               .global = {field->shape[0], field->shape[1]},
               .count = {field->shape[0], field->shape[1]}};
  read(field->kind == DS_GRID
           ? ds_get_grid(step, name, std::is_integral_v<T> ? DS_I64 : DS_F64,
                         values.data(), 1, &whole)
           : ds_get(step, name, DS_F64, values.data(), 0, values.size(),
                    field->components, 0));
  read(ds_read_release(step));
  read(ds_read_close(reader));
  return values;
}

bool isInBox(const Record &x) { return x[0] < 0.5 && x[1] < 0.5 && x[2] < 0.4; }

void checkResults(const std::vector<Record> &records) {
  auto speedOf = [](const Record &v) {
    return std::sqrt(v[0] * v[0] + v[1] * v[1] + v[2] * v[2]);
  };
  std::vector<Record> inBox, fastest, tails = readStored<Record>("tails", "v");
  require(!tails.empty() && tails.size() < records.size() / 100,
          "the number of tails");
  double cut = speedOf(std::ranges::min(tails, {}, speedOf));
  std::vector<int64_t> counts(256 * 256);
  for (const Record &x : records) {
    if (isInBox(x))
      inBox.push_back(x);
    if (speedOf(x) >= cut)
      fastest.push_back(x);
    ++counts[int(x[0] * 256) * 256 + int(x[1] * 256)];
  }
  require(readStored<Record>("box", "x") == inBox, "the box");
  require(tails == fastest, "the tails");
  require(readStored<int64_t>("bins", "count") == counts, "the bins");
}

void printRatio(const char *what, double seconds, double other, const char *of,
                double target) {
  std::printf("%-20s %10.3f ms  %7.3f of %-9s target %.2f%s\n", what,
              1e3 * seconds, seconds / other, of, target,
              seconds > target * other ? ", MISSED" : "");
}

void timeKernels(const void *records, int64_t count, int64_t kept, int repeats,
                 const std::string &library) {
  auto timeOf = [&](const std::function<int64_t()> &select) {
    return medianSeconds(repeats,
                         [&] { require(select() == kept, "the number kept"); });
  };
  double own = timeOf(ds::bench::prepareKernelAlone(records, count));
  if (library.empty()) {
    std::printf("%-20s %10.3f ms\n", "box, kernels alone", 1e3 * own);
    return;
  }
  void *loaded = dlopen(library.c_str(), RTLD_NOW);
  if (!loaded)
    throw std::runtime_error(dlerror());
  auto *byCub = reinterpret_cast<int64_t (*)(const void *, int64_t)>(
      dlsym(loaded, "selectByCub"));
  if (byCub(records, count) < 0) {
    std::printf("%-20s %10.3f ms  warning: CUB could not run\n",
                "box, kernels alone", 1e3 * own);
    return;
  }
  printRatio("box, kernels alone", own,
             timeOf([&] { return byCub(records, count); }), "CUB", 1.25);
}

} // namespace

int main(int argc, char **argv) try {
  std::map<std::string, std::string> options = {
      {"--bytes", "2e9"}, {"--repeats", "7"}, {"--cub", ""}};
  for (int i = 1; i < argc; i += 2) {
    if (i + 1 == argc || !options.contains(argv[i]))
      throw std::runtime_error(
          "usage: bench-gpu [--bytes N] [--repeats N] [--cub LIBRARY]");
    options[argv[i]] = argv[i + 1];
  }
  int repeats = std::max(std::stoi(options["--repeats"]), 1);
  std::vector<Record> records(size_t(std::stod(options["--bytes"])) /
                              sizeof(Record));
  std::mt19937_64 random(records.size());
  for (Record &record : records)
    for (double &value : record)
      value = double(random() >> 11) * 0x1p-53;
  auto onGpu = ds::test::copyToGpu(std::as_bytes(std::span(records)));

  double copy = timeCopy(onGpu.get(), records.size() * sizeof(Record), repeats);
  std::printf("%-20s %10.3f ms\n", "copy of everything", 1e3 * copy);
  ds_tap *tap = nullptr;
  check(ds_init(0, 1, nullptr, &tap));
  auto time = [&](const char *stream, const char *field) {
    return timeStream(tap, stream, field, onGpu.get(), records.size(), repeats);
  };
  printRatio("10 % box", time("positions", "x"), copy, "the copy", 0.15);
  printRatio("std:tails", time("velocities", "v"), copy, "the copy", 0.05);
  printRatio("256 x 256 bins", time("phases", "x"), copy, "the copy", 0.05);
  MeanOverTime mean(tap, records);
  mean.time(repeats);
  timeKernels(onGpu.get(), std::ssize(records),
              std::ranges::count_if(records, isInBox), repeats,
              options["--cub"]);
  onGpu.reset();
  mean.finishAfterReset();
  check(ds_finalize(tap));
  checkResults(records);
  require(readStored<double>("mean", "T_mean") == mean.expected(), "the mean");
  std::puts("The results are right.");
} catch (const std::exception &error) {
  std::fprintf(stderr, "bench-gpu: %s\n", error.what());
  return 1;
}
