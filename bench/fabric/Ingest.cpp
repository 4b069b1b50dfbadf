// Times a stager's intake over libfabric, checksums included, beside a bare
// fi_read loop on the same block from the same source, over loopback.
//
//   bench-fabric [MEGABYTES]

#include "runtime/net/FabricEndpoint.h"
#include "runtime/net/FabricSource.h"
#include "runtime/stager/server/Fetcher.h"
#include "runtime/support/Checksum.h"

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <random>
#include <rdma/fi_rma.h>
#include <sys/mman.h>

using namespace ds;

namespace {

constexpr const char *loopback = "127.0.0.1";
constexpr int warmUpRounds = 2, timedRounds = 11, blocksPerRound = 3;

template <class Result>
Result must(Result result) {
  if (!result) {
    std::fprintf(stderr, "bench-fabric: %s\n", result.error().message.c_str());
    std::exit(1);
  }
  return result;
}

Block randomBlock(uint64_t sizeBytes) {
  const std::vector<Field> fields = {{"x"},  {"y"},  {"z"},   {"vx"},
                                     {"vy"}, {"vz"}, {"mass"}};
  Part part{StepSchema::ofRecords(fields,
                                  sizeBytes / fields.size() / sizeof(double))};
  std::mt19937_64 random(sizeBytes);
  std::vector<std::byte *> columns = *must(allocateColumns(part));
  for (std::byte *column : columns)
    std::generate_n(reinterpret_cast<uint64_t *>(column), part.records(),
                    std::ref(random));
  part.computeChecksums();
  return {.stream = "atoms", .parts = {part}};
}

/// Reads as a stager does, but always into the same memory, and checks nothing.
class BareLoop {
public:
  BareLoop(const FabricSource &source, const Block &block,
           std::vector<message::Extent> extents)
      : fabric(std::move(
            *must(FabricEndpoint::open(loopback, source.provider())))),
        copy(block), columns(*must(allocateColumns(copy.parts[0]))),
        extents(std::move(extents)) {
    madvise(columns[0], block.sizeBytes(), MADV_HUGEPAGE);
    fi_av_insert(fabric->peers.get(), source.name().data(), 1, &peer, 0,
                 nullptr);
  }

  void read() {
    constexpr uint64_t chunkBytes = 1 << 20;
    constexpr int window = 8;
    std::deque<fi_context2> contexts;
    uint64_t columnBytes = copy.parts[0].columnBytes(0);
    for (size_t i = 0; i < columns.size(); ++i)
      for (uint64_t at = 0; at < columnBytes; at += chunkBytes, ++inFlight)
        while (inFlight == window ||
               fi_read(fabric->endpoint.get(), columns[i] + at,
                       std::min(chunkBytes, columnBytes - at), nullptr, peer,
                       extents[i].address + at, extents[i].key,
                       &contexts.emplace_back()) != 0)
          collect();
    while (inFlight > 0)
      collect();
  }

  Status check() const { return copy.verify(); }

private:
  void collect() {
    fi_cq_entry entry{};
    ssize_t count =
        fi_cq_sread(fabric->completions.get(), &entry, 1, nullptr, 1);
    if (count == -FI_EAVAIL)
      (void)must(Status(Error{"a bare read failed"}));
    inFlight -= count > 0;
  }

  std::unique_ptr<FabricEndpoint> fabric;
  Block copy;
  std::vector<std::byte *> columns;
  std::vector<message::Extent> extents;
  fi_addr_t peer = FI_ADDR_UNSPEC;
  int inFlight = 0;
};

/// Pulls one block after another, each once the last has been checked.
class StagerLoop {
public:
  StagerLoop(const FabricSource &source, Block block,
             std::vector<message::Extent> extents)
      : block(std::move(block)), location{.extents = std::move(extents)} {
    this->block.parts[0].columns.clear();
    (void)must(fetcher.addTap(1,
                              {.timeoutMs = 10'000,
                               .fabricProvider = source.provider(),
                               .fabricAddress = source.name()},
                              loopback, {}));
  }

  void read() {
    bool isDone = false;
    fetcher.pull(
        1, block, location, {{1, block.sizeBytes(), /*isGentle=*/true}},
        [&](const Expected<BlockRef> &pulled) { isDone = bool(must(pulled)); });
    while (!isDone) {
      pollfd interest = mailbox.interest();
      poll(&interest, 1, -1);
      mailbox.runAll();
    }
  }

private:
  Block block;
  message::InMemory location;
  Mailbox mailbox;
  WorkerThread checker{"ds-filter", mailbox};
  Fetcher fetcher{checker, "", UINT64_MAX};
};

template <class Loop>
double gigabytesPerSecond(Loop &loop, uint64_t sizeBytes) {
  Instant start = Clock::now();
  for (int i = 0; i < blocksPerRound; ++i)
    loop.read();
  return static_cast<double>(sizeBytes * blocksPerRound) /
         std::chrono::duration<double, std::nano>(Clock::now() - start).count();
}

double median(std::vector<double> values) {
  values.erase(values.begin(), values.begin() + warmUpRounds);
  std::ranges::sort(values);
  return values[values.size() / 2];
}

} // namespace

int main(int argc, char **argv) {
  long megabytes = argc > 1 ? std::strtol(argv[1], nullptr, 10) : 200;
  Block block = randomBlock(std::max(megabytes, 1L) * 1'000'000);
  std::unique_ptr<FabricSource> source =
      std::move(*must(FabricSource::open(loopback)));
  std::vector<message::Extent> extents = *must(source->expose(block));
  BareLoop bare(*source, block, extents);
  StagerLoop stager(*source, block, extents);

  std::vector<double> bareRates, stagerRates, ratios;
  for (int round = 0; round < warmUpRounds + timedRounds; ++round) {
    bareRates.push_back(gigabytesPerSecond(bare, block.sizeBytes()));
    stagerRates.push_back(gigabytesPerSecond(stager, block.sizeBytes()));
    ratios.push_back(stagerRates.back() / bareRates.back());
  }
  (void)must(bare.check());
  std::printf(
      "%ld MB blocks over the %s provider, median of %d\n"
      "bare fi_read  %5.2f GB/s\nstager        %5.2f GB/s, %.0f %% of it\n",
      megabytes, source->provider().c_str(), timedRounds, median(bareRates),
      median(stagerRates), 100 * median(ratios));
  return 0;
}
