#include "runtime/net/FabricSource.h"

#include "runtime/net/FabricEndpoint.h"
#include "runtime/net/Threads.h"

#include <atomic>
#include <map>
#include <mutex>

namespace ds {
namespace {

class Source final : public FabricSource {
public:
  explicit Source(std::unique_ptr<FabricEndpoint> opened)
      : fabric(std::move(opened)),
        thread(startQuietThread("ds-fabric", [this] { answerReads(); })) {}

  ~Source() override {
    stopping = true;
    fabric->interruptWait();
    thread.join();
  }

  std::string provider() const override { return fabric->provider(); }
  Bytes name() const override { return fabric->name; }

  Expected<std::vector<message::Extent>> expose(uint64_t id,
                                                const Block &block) override {
    std::unique_lock paused = pauseReads();
    std::vector<FabricEndpoint::Region> regions;
    std::vector<message::Extent> extents;
    for (const Part &part : block.parts)
      for (size_t i = 0; i < part.fields.size(); ++i) {
        extents.emplace_back();
        if (part.columnBytes(i) == 0)
          continue;
        Expected<FabricEndpoint::Region> region = fabric->registerMemory(
            {part.columns[i], part.columnBytes(i)}, FI_REMOTE_READ);
        if (!region)
          return region.error();
        extents.back() = region->extent;
        regions.push_back(std::move(*region));
      }
    exposed[id] = std::move(regions);
    return extents;
  }

  void withdraw(uint64_t id) override {
    std::unique_lock paused = pauseReads();
    exposed.erase(id);
  }

private:
  /// libfabric 1.17's `net` looks a read's key up in a tree that it does not
  /// lock, whatever threading was asked for, and crashes if the tree is being
  /// changed.
  std::unique_lock<std::mutex> pauseReads() {
    std::lock_guard ahead(turnstile);
    fabric->interruptWait();
    return std::unique_lock(answering);
  }

  void answerReads() {
    constexpr Milliseconds longestWait(100);
    fid_cq *queue = fabric->completions.get();
    while (!stopping) {
      std::unique_lock ahead(turnstile);
      std::lock_guard lock(answering);
      ahead.unlock();
      fi_cq_entry entry{};
      fi_cq_err_entry failure{};
      if (fabric->awaitCompletions({&entry, 1}, longestWait) == -FI_EAVAIL)
        fi_cq_readerr(queue, &failure, 0);
    }
  }

  std::unique_ptr<FabricEndpoint> fabric;
  std::map<uint64_t, std::vector<FabricEndpoint::Region>> exposed;
  std::atomic<bool> stopping = false;
  /// Whoever holds the first is the next to get the second.
  std::mutex turnstile, answering;
  std::thread thread;
};

} // namespace

Expected<std::unique_ptr<FabricSource>>
FabricSource::open(const std::string &address, const std::string &provider) {
  Expected<std::unique_ptr<FabricEndpoint>> fabric =
      FabricEndpoint::open(address, provider);
  if (!fabric)
    return fabric.error();
  return {std::make_unique<Source>(std::move(*fabric))};
}

} // namespace ds
