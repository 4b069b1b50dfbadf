#include "runtime/net/FabricSource.h"

#include "runtime/net/FabricEndpoint.h"
#include "runtime/net/Providers.h"
#include "runtime/support/Threads.h"

#include <atomic>
#include <map>
#include <mutex>

namespace ds {
namespace {

class ThreadedSource final : public FabricSource {
public:
  explicit ThreadedSource(std::unique_ptr<FabricEndpoint> opened)
      : fabric(std::move(opened)),
        thread(startQuietThread("ds-fabric", [this] { answerReads(); })) {}

  ~ThreadedSource() override {
    stopping = true;
    fabric->interruptWait();
    thread.join();
  }

  std::string provider() const override { return fabric->provider(); }
  Bytes name() const override { return fabric->name; }

  Expected<std::vector<message::Extent>>
  expose(const Block &block, std::span<const ByteSpan> slabs) override {
    ++blocksExposed;
    Pause paused;
    std::vector<message::Extent> extents;
    for (const Part &part : block.parts)
      for (size_t i = 0; i < part.fields.size(); ++i) {
        Expected<message::Extent> extent =
            extentOf({part.columns[i], part.columnBytes(i)}, paused);
        if (!extent)
          return extent.error();
        extents.push_back(std::move(*extent));
      }
    for (ByteSpan slab : slabs)
      close(slab, /*lastBlock=*/blocksExposed - 1, paused);
    return extents;
  }

  void withdraw(ByteSpan slab) override {
    Pause paused;
    close(slab, blocksExposed, paused);
  }

private:
  using Pause = std::unique_lock<std::mutex>;
  struct Column {
    FabricEndpoint::Region region;
    size_t sizeBytes = 0;
    uint64_t lastBlock = 0;
  };

  /// A whole slab is not registered: a filter writes little of it, and
  /// registering would make the rest resident.
  Expected<message::Extent> extentOf(ByteSpan bytes, Pause &paused) {
    if (bytes.empty())
      return message::Extent();
    for (auto [each, end] = columns.equal_range(bytes.data()); each != end;
         ++each)
      if (Column &column = each->second; column.sizeBytes >= bytes.size()) {
        column.lastBlock = blocksExposed;
        return column.region.extent;
      }
    pauseReads(paused);
    Expected<FabricEndpoint::Region> region =
        fabric->registerMemory(bytes, FI_REMOTE_READ);
    if (!region)
      return region.error();
    return columns
        .emplace(bytes.data(),
                 Column{std::move(*region), bytes.size(), blocksExposed})
        ->second.region.extent;
  }

  /// Those in `slab` that no block after `lastBlock` has used.
  void close(ByteSpan slab, uint64_t lastBlock, Pause &paused) {
    auto end = columns.lower_bound(slab.data() + slab.size());
    for (auto next = columns.lower_bound(slab.data()); next != end;)
      if (auto each = next++; each->second.lastBlock <= lastBlock) {
        pauseReads(paused);
        columns.erase(each);
      }
  }

  /// libfabric 1.17's `net` looks a read's key up in a tree that it does not
  /// lock, whatever threading was asked for, and crashes if the tree is being
  /// changed. Others need no pause, and cxi cannot end a wait for one.
  void pauseReads(Pause &paused) {
    if (paused || !isTcp(fabric->provider()))
      return;
    std::lock_guard ahead(turnstile);
    fabric->interruptWait();
    paused = Pause(answering);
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
  std::multimap<const std::byte *, Column> columns; ///< By their first byte.
  uint64_t blocksExposed = 0;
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
  return {std::make_unique<ThreadedSource>(std::move(*fabric))};
}

} // namespace ds
