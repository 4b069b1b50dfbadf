// bench-respecialize [COUNT]
//
// Remakes a box's kernel for a new param and pattern, again and again, through
// the stager's manager and compile worker, and links and checks each as a tap
// would. Then times some operators' first kernels beside those remade for what
// they showed, and the kernel of each pattern on records of each.
#include "runtime/config/Operators.h"

#include "runtime/jit/Buffer.h"
#include "runtime/jit/Kernel.h"
#include "runtime/stager/protocol/KernelManager.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <fstream>
#include <random>
#include <unistd.h>

using namespace ds;

namespace {

constexpr size_t columns = 7, reports = 5, timedRuns = 11;

void require(bool holds, const std::string &otherwise) {
  if (!holds) {
    std::fprintf(stderr, "bench-respecialize: %s\n", otherwise.c_str());
    std::exit(1);
  }
}

template <class T>
T valueOf(Expected<T> result) {
  require(bool(result), result ? "" : result.error().message);
  return std::move(*result);
}

double residentMegabytes(const std::string &process) {
  double total = 0, resident = 0;
  std::ifstream("/proc/" + process + "/statm") >> total >> resident;
  return resident * double(sysconf(_SC_PAGESIZE)) / 1e6;
}

std::string onlyChild() {
  std::string child;
  std::ifstream("/proc/thread-self/children") >> child;
  return child;
}

double millisecondsSince(Instant start) {
  return std::chrono::duration<double, std::milli>(Clock::now() - start)
      .count();
}

double percentile(std::vector<double> &values, size_t percent) {
  std::ranges::sort(values);
  return values[values.size() * percent / 100];
}

/// The box is cut along its first axis only.
void setEdge(ParamSet &params, double edge) {
  std::memcpy(params[1].value.data(), &edge, sizeof(edge));
}

struct Data {
  explicit Data(size_t records) : records(records) {
    std::mt19937_64 random(std::random_device{}());
    for (size_t c = 0; c < columns; ++c) {
      in[c].resize(records);
      out[c] = Buffer(records * sizeof(double));
      std::ranges::generate(in[c],
                            [&] { return double(random() >> 11) * 0x1p-53; });
      block.add(
          {"c" + std::to_string(c)}, Domain::ofLength(records, ""),
          {sizeof(double), {reinterpret_cast<std::byte *>(in[c].data())}});
      call.columns.push_back(out[c].data());
    }
  }

  using Test = std::function<bool(const Data &, size_t)>;

  /// Checks the result, and returns the kernel's time in milliseconds.
  double run(const Kernel &kernel, const ParamSet &params, const Test &isKept) {
    require(kernel.accepts(0, params), "the kernel is for other params");
    call.params = &params;
    Instant start = Clock::now();
    result = kernel.run({.block = &block}, {&call, 1})[0];
    double timeMs = millisecondsSince(start);
    const auto *last = reinterpret_cast<const double *>(call.columns.back());
    size_t next = 0, wrong = 0;
    for (size_t i = 0; i < records; ++i)
      if (isKept(*this, i))
        wrong += last[next++] != in[columns - 1][i];
    require(result.kept == next && wrong == 0, "the wrong records were kept");
    return timeMs;
  }
  double run(const Kernel &kernel, const ParamSet &params, double edge) {
    return run(kernel, params,
               [=](const Data &own, size_t i) { return own.in[0][i] < edge; });
  }

  double radius(size_t i) const {
    return std::sqrt(in[0][i] * in[0][i] + in[1][i] * in[1][i] +
                     in[2][i] * in[2][i]);
  }

  size_t records;
  std::vector<double> in[columns];
  Buffer out[columns];
  BlockInput block;
  ServiceCall call;
  ServiceResult result; ///< Of the last run.
};

constexpr size_t manyRecords = 200'000'000 / (columns * sizeof(double) * 8) * 8;

struct Remade {
  const char *title, *declarations, *body;
  Data::Test isKept;
  bool isSorted = false; ///< By the third column.
};

std::vector<Remade> remadeCases() {
  const char *slab = "if (input.c0 < 1 && input.c1 < 1 && input.c2 >= 0.5 && "
                     "input.c2 < 0.505) emit();";
  auto isInSlab = [](const Data &own, size_t i) {
    return own.in[2][i] >= 0.5 && own.in[2][i] < 0.505;
  };
  return {
      {"a potential, then a test that 2 % pass", "param double screening = 2;",
       "if (input.c3 * exp(-screening * R) / R > 0.2 && input.c4 < 0.02) "
       "emit();",
       [](const Data &own, size_t i) {
         return own.in[4][i] < 0.02 &&
                own.in[3][i] * std::exp(-2 * own.radius(i)) / own.radius(i) >
                    0.2;
       }},
      {"statistics of the speeds of 1 %",
       "feature quantiles speeds; feature histogram bins(64, 0, 2);",
       "double r = R; if (input.c4 >= 0.01) return; observe(speeds, r); "
       "observe(bins, r); if (r > 1) emit();",
       [](const Data &own, size_t i) {
         return own.in[4][i] < 0.01 && own.radius(i) > 1;
       }},
      {"a thin slab along the last of three axes", "", slab, isInSlab},
      {"the same, sorted along that axis", "", slab, isInSlab, true}};
}

void compareRemakes(CompileWorker &compiler) {
  Data data(manyRecords);
  std::puts("| operator | first kernel, ms | remade | times as fast |\n"
            "| --- | --- | --- | --- |");
  for (const Remade &each : remadeCases()) {
    if (each.isSorted)
      std::ranges::sort(data.in[2]);
    std::string source =
        std::string(
            "input { double c0, c1, c2, c3, c4; }\n#define R sqrt(input.c0 * "
            "input.c0 + input.c1 * input.c1 + input.c2 * input.c2)\n") +
        each.declarations + " record { " + each.body + " }";
    CheckedProgram own =
        valueOf(compiler.check({"own", {{"own", {"own.ds", source}}}}));
    auto service = std::make_shared<Service>(Service{
        .key = {"own", 1}, .program = own.program, .params = own.params});
    auto make = [&](const std::vector<ParamSet> &folded, const Tuning &tuning) {
      return valueOf(Kernel::load(compiler
                                      .fuse({service}, data.block.layout(),
                                            hostTarget(), folded, {tuning})
                                      .image));
    };
    auto first = make({}, {});
    data.run(*first, own.params, each.isKept);
    const ServiceResult shown = data.result;
    std::array kernels = {
        first, make({own.params},
                    {shown.pattern.value_or(Pattern::Sparse), shown.sieve})};
    std::array<std::vector<double>, 2> timesMs;
    for (size_t run = 0; run < 2 * timedRuns; ++run) {
      timesMs[run % 2].push_back(
          data.run(*kernels[run % 2], own.params, each.isKept));
      require(data.result.checksums == shown.checksums &&
                  encode(data.result.features) == encode(shown.features),
              "the remade kernel gave other bits");
    }
    double before = percentile(timesMs[0], 50),
           after = percentile(timesMs[1], 50);
    std::printf("| %s | %.1f | %.1f | %.1f |\n", each.title, before, after,
                before / after);
  }
}

void comparePatterns(CompileWorker &compiler, const ServiceRef &service) {
  Data data(manyRecords);
  ParamSet params = service->params;
  std::puts("| records | kept, % | sparse kernel, ms | dense | clustered |\n| "
            "--- | --- | --- | --- | --- |");
  for (const char *order : {"random", "sorted"}) {
    for (double edge : {0.01, 0.1, 0.5, 0.9}) {
      setEdge(params, edge);
      std::vector<std::shared_ptr<const Kernel>> kernels;
      for (Pattern pattern :
           {Pattern::Sparse, Pattern::Dense, Pattern::Clustered})
        kernels.push_back(valueOf(Kernel::load(
            compiler
                .fuse({service}, data.block.layout(), hostTarget(), {params},
                      {{pattern,
                        pattern == Pattern::Clustered ? Sieve{{0}} : Sieve()}})
                .image)));
      std::vector<std::vector<double>> timesMs(kernels.size());
      for (size_t run = 0; run < timedRuns * kernels.size(); ++run) {
        size_t turn = run % kernels.size();
        timesMs[turn].push_back(data.run(*kernels[turn], params, edge));
      }
      std::printf("| %s | %g | %.1f | %.1f | %.1f |\n", order, 100 * edge,
                  percentile(timesMs[0], 50), percentile(timesMs[1], 50),
                  percentile(timesMs[2], 50));
    }
    std::ranges::sort(data.in[0]);
  }
}

void remake(CompileWorker &compiler, const ServiceRef &service, size_t count) {
  Data data(1000);
  ParamSet params = service->params;
  std::shared_ptr<const Kernel> kernel;
  KernelManager manager([&](PeerId, const message::KernelReady &ready) {
    if (ready.specialized)
      kernel = valueOf(Kernel::load(ready.image));
  });
  manager.want(service, params);
  manager.subscribe(1, hostTarget(),
                    {"s", 1, data.block.layout(), {{service->key}}});

  std::puts("| kernels | median, ms | 99th percentile, ms | stager and tap, MB "
            "| compile worker, MB |\n| --- | --- | --- | --- | --- |");
  std::vector<double> timesMs;
  for (size_t made = 1; made <= count; ++made) {
    double edge = double(made) / double(count + 1);
    setEdge(params, edge);
    Instant start = Clock::now();
    manager.want(service, params);
    for (int block = 0; block < 2; ++block)
      manager.observe(1, {.stream = "s",
                          .parts = {{.service = service->key,
                                     .pattern = Pattern(made % 3)}}});
    // Its clock stands still, so the manager never rests.
    while (std::optional<KernelManager::Job> job = manager.nextJob({}))
      manager.compiled(*job,
                       compiler.fuse(job->services, job->layout, job->target,
                                     job->folded, job->tunings),
                       {});
    timesMs.push_back(millisecondsSince(start));
    data.run(*kernel, params, edge);
    if (made % (count / reports) == 0) {
      std::printf("| %zu | %.1f | %.1f | %.1f | %.1f |\n", made,
                  percentile(timesMs, 50), percentile(timesMs, 99),
                  residentMegabytes("self"), residentMegabytes(onlyChild()));
      timesMs.clear();
    }
  }
}

} // namespace

int main(int argc, char **argv) {
  size_t count = argc > 1 ? std::strtoul(argv[1], nullptr, 10) : 10'000;
  require(count >= reports, "usage: bench-respecialize [COUNT]");
  CompileWorker compiler;
  CheckedProgram box =
      valueOf(compiler.check({"box",
                              valueOf(loadOperators({{"std:box"}}, {})),
                              {{"x", {"c0", "c1", "c2"}}}}));
  auto service = std::make_shared<Service>(
      Service{.key = {"box", 1}, .program = box.program, .params = box.params});
  remake(compiler, service, count);
  std::puts("");
  compareRemakes(compiler);
  std::puts("");
  comparePatterns(compiler, service);
  return 0;
}
