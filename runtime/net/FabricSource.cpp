#include "runtime/net/FabricSource.h"

#include "runtime/net/FabricEndpoint.h"
#include "runtime/net/Threads.h"

#include <atomic>
#include <map>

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

  void withdraw(uint64_t id) override { exposed.erase(id); }

private:
  void answerReads() {
    constexpr Milliseconds longestWait(100);
    fid_cq *queue = fabric->completions.get();
    while (!stopping) {
      fi_cq_entry entry{};
      fi_cq_err_entry failure{};
      if (fabric->awaitCompletions({&entry, 1}, longestWait) == -FI_EAVAIL)
        fi_cq_readerr(queue, &failure, 0);
    }
  }

  std::unique_ptr<FabricEndpoint> fabric;
  std::map<uint64_t, std::vector<FabricEndpoint::Region>> exposed;
  std::atomic<bool> stopping = false;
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
