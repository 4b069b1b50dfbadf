// Times one case beside its rivals, and checks every result. run.py drives it.
//
//   bench-kernels list
//   bench-kernels services CASE
//   ds run ... -- bench-kernels time CASE MEGABYTES
#include "bench/kernels/Limits.h"
#include "bench/kernels/Results.h"
#include "runtime/support/Clock.h"

#include <algorithm>
#include <iostream>
#include <numeric>
#include <random>

namespace ds::bench {

void fail(const std::string &why) {
  std::cerr << "bench-kernels: " << why << "\n";
  std::exit(1);
}

void check(int status) {
  if (status != DS_OK)
    fail(ds_last_error());
}

namespace {

constexpr size_t timedSteps = 11;
/// Until the buffer is faulted in and the kernel has been re-specialized.
constexpr int warmUpSteps = 3;
constexpr Milliseconds warmUpTime(300);
constexpr size_t evictionBytes = 128 << 20;

struct Rival {
  std::function<void()> timed;
  std::function<void()> afterwards = [] {};
  std::vector<double> timesMs;

  double medianMs() {
    std::ranges::sort(timesMs);
    return timesMs[timesMs.size() / 2];
  }
};

void evictCaches() {
  static std::vector<uint64_t> other(evictionBytes / sizeof(uint64_t));
  for (uint64_t &word : other)
    ++word;
}

void timeCase(const Case &workload, size_t sizeBytes, const char *folder) {
  Input input(workload, workload.coldBytes ? workload.coldBytes : sizeBytes);
  Results plain(workload, input), other(workload, input);
  plain.runPlain();
  size_t inputBytes = 0;
  for (size_t i = 0; i < input.arrays.size(); ++i)
    inputBytes += input.arrayBytes(i);
  Limits limits(inputBytes);
  ds_tap *tap = nullptr;
  ds_stream *stream = nullptr;
  check(ds_init(0, 1, nullptr, &tap));
  check(ds_open(tap, streamName, &stream));

  int step = 0;
  std::vector<Rival> rivals = {
      {[&] {
         check(ds_begin(stream, step));
         input.put(stream);
         check(ds_end(stream));
       },
       [&] {
         // So that the stager's work overlaps none of
         // the timed spans.
         check(ds_flush(stream));
         other.expectStored(folder, step, plain);
       }},
      {[&] { other.copyInput(); }},
      {[&] { limits.copyWithLibrary(); }},
      {[&] { limits.copyStreaming(); }},
      {[&] { limits.readAndStream(plain.neededBytes(), plain.keptBytes()); }},
      {[&] { plain.runPlain(); }}};
  for (Yardstick yardstick : workload.yardsticks)
    rivals.push_back({[&, yardstick] { other.run(yardstick); },
                      [&] { other.expectSameAs(plain); }});

  Instant warmAt = Clock::now() + warmUpTime;
  for (; rivals[0].timesMs.size() < timedSteps; ++step) {
    bool isWarm =
        step >= warmUpSteps && Clock::now() >= warmAt && !other.paramMoved;
    // Each takes its turn at following each other, with what that has cached.
    std::vector<size_t> order(rivals.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::shuffle(order, std::mt19937(step));
    for (size_t index : order) {
      if (workload.coldBytes)
        evictCaches();
      Instant start = Clock::now();
      rivals[index].timed();
      std::chrono::duration<double, std::milli> time = Clock::now() - start;
      if (isWarm)
        rivals[index].timesMs.push_back(time.count());
      rivals[index].afterwards();
    }
  }
  check(ds_finalize(tap));

  size_t kept = std::accumulate(plain.work.kept, plain.work.kept + MaxServices,
                                size_t(0));
  // The share kept, then the medians in the order of `rivals`.
  std::cout << "result " << double(kept) / double(input.count);
  for (Rival &rival : rivals)
    std::cout << " " << rival.medianMs();
  std::cout << "\n";
}

void printServices(const Case &workload) {
  for (const Service &service : workload.services)
    if (!service.settings.empty())
      std::cout << "[service." << service.name << "]\ninput = '" << streamName
                << "'\nplace = 'tap'\n"
                << service.settings;
}

int run(const std::vector<std::string> &words) {
  const char *folder = std::getenv("DS_OUTPUT");
  for (const Case &workload : allCases()) {
    if (words == std::vector<std::string>{"list"}) {
      std::cout << workload.name << " " << workload.coldBytes << "\n";
    } else if (words.size() >= 2 && words[1] == workload.name) {
      if (words[0] == "time" && words.size() == 3 && folder)
        timeCase(workload, size_t(std::stod(words[2]) * 1e6), folder);
      else
        printServices(workload);
      return 0;
    }
  }
  if (words != std::vector<std::string>{"list"})
    fail("no such case; run scripts/bench");
  return 0;
}

} // namespace
} // namespace ds::bench

int main(int argc, char **argv) {
  return ds::bench::run({argv + 1, argv + argc});
}
