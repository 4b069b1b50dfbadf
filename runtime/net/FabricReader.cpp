#include "runtime/net/FabricReader.h"

#include "runtime/format/Checksum.h"
#include "runtime/net/FabricEndpoint.h"
#include "runtime/net/ReceiveBuffers.h"
#include "runtime/net/Threads.h"

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <list>
#include <map>
#include <rdma/fi_rma.h>

namespace ds {
namespace {

constexpr uint64_t chunkBytes = 1 << 20;
constexpr size_t maxReadsPerPull = 8;

struct Transfer;

struct Read {
  fi_context2 context{}; ///< First, so that a completion points at the Read.
  Transfer *transfer = nullptr;
  std::byte *into = nullptr;
  uint64_t sizeBytes = 0;
  message::Extent from;
  void *localRegion = nullptr;
  /// If it is a column's last: that column's checksum.
  std::optional<uint64_t> endsWith;
  bool hasLanded = false;
};

struct Transfer {
  FabricReader::Pull pull;
  fi_addr_t peer = FI_ADDR_UNSPEC;
  std::vector<FabricEndpoint::Region> regions;
  std::deque<Read> reads;
  size_t posted = 0, inFlight = 0, checked = 0;
  RunningChecksum column;
  Instant deadline;

  bool reported() const { return !pull.done; }
  void fail(Error error) {
    if (!reported())
      std::exchange(pull.done, nullptr)(std::move(error));
  }
};

class Reader final : public FabricReader {
public:
  Reader(const std::string &address, const std::string &provider)
      : thread(startQuietThread("ds-pull", [this, address, provider] {
          run(address, provider);
        })) {}

  ~Reader() override {
    post([this] { stopping = true; });
    thread.join();
  }

  void pull(Pull request) override {
    post([this, request = std::move(request)]() mutable {
      Transfer &transfer = transfers.emplace_back(Transfer{std::move(request)});
      if (Status ready = prepare(transfer); !ready)
        transfer.fail(ready.error());
    });
  }

  void cancel(uint64_t peer) override {
    post([this, peer] {
      for (Transfer &transfer : transfers)
        if (transfer.pull.peer == peer)
          transfer.fail({"its tap has gone"});
    });
  }

private:
  void post(std::function<void()> command) {
    std::lock_guard lock(mutex);
    commands.push_back(std::move(command));
    commandCame.notify_one();
  }

  void run(const std::string &address, const std::string &provider) {
    opened = FabricEndpoint::open(address, provider);
    while (!stopping) {
      std::unique_lock lock(mutex);
      if (std::ranges::all_of(transfers, &Transfer::reported))
        commandCame.wait(lock, [this] { return !commands.empty(); });
      std::vector<std::function<void()>> batch = std::exchange(commands, {});
      lock.unlock();
      for (const auto &command : batch)
        command();
      for (Transfer &transfer : transfers)
        advance(transfer);
      // A read that was given up on can still land, so its memory stays.
      transfers.remove_if([](const Transfer &transfer) {
        return transfer.reported() && transfer.inFlight == 0;
      });
      if (!transfers.empty())
        collectCompletions();
    }
    for (Transfer &transfer : transfers)
      transfer.regions.clear();
    opened = Error{};
  }

  Status prepare(Transfer &transfer) {
    if (!opened)
      return opened.error();
    const FabricEndpoint &fabric = **opened;
    Pull &pull = transfer.pull;
    if (!addresses.contains(pull.peer)) {
      fi_addr_t address = FI_ADDR_UNSPEC;
      if (pull.peerAddress.size() != fabric.name.size() ||
          fi_av_insert(fabric.peers.get(), pull.peerAddress.data(), 1, &address,
                       0, nullptr) != 1)
        return Error{"libfabric does not accept the tap's address"};
      addresses[pull.peer] = address;
    }
    transfer.peer = addresses[pull.peer];
    transfer.deadline = Clock::now() + pull.patience;

    const message::Extent *extent = pull.extents.data();
    for (Part &part : pull.block.parts) {
      Expected<Mapping> memory = buffers.take(paddedBytes(part));
      if (!memory)
        return memory.error();
      std::vector<std::byte *> columns = placeColumns(part, *memory);
      for (size_t i = 0; i < columns.size(); ++i)
        if (Status planned =
                planReads(transfer, columns[i], part.columnBytes(i), *extent++,
                          part.checksums[i]);
            !planned)
          return planned;
    }
    return {};
  }

  Status planReads(Transfer &transfer, std::byte *column, uint64_t sizeBytes,
                   const message::Extent &extent, uint64_t expected) {
    const FabricEndpoint &fabric = **opened;
    void *localRegion = nullptr;
    if (fabric.needsLocalRegions() && sizeBytes > 0) {
      Expected<FabricEndpoint::Region> region =
          fabric.registerMemory({column, sizeBytes}, FI_READ);
      if (!region)
        return region.error();
      localRegion = fi_mr_desc(region->handle.get());
      transfer.regions.push_back(std::move(*region));
    }
    uint64_t stepBytes =
        std::min<uint64_t>(chunkBytes, fabric.info->ep_attr->max_msg_size);
    for (uint64_t at = 0; at < sizeBytes; at += stepBytes)
      transfer.reads.push_back(
          {.transfer = &transfer,
           .into = column + at,
           .sizeBytes = std::min(stepBytes, sizeBytes - at),
           .from = {extent.address + at, extent.key},
           .localRegion = localRegion});
    if (sizeBytes > 0)
      transfer.reads.back().endsWith = expected;
    return {};
  }

  /// Each piece is hashed as it lands, while it is still in the cache.
  static void check(Transfer &transfer) {
    for (; !transfer.reported() && transfer.checked < transfer.posted &&
           transfer.reads[transfer.checked].hasLanded;
         ++transfer.checked) {
      const Read &read = transfer.reads[transfer.checked];
      transfer.column.add({read.into, read.sizeBytes});
      if (read.endsWith &&
          std::exchange(transfer.column, {}).value() != *read.endsWith)
        transfer.fail({"a column does not match its checksum"});
    }
  }

  void advance(Transfer &transfer) {
    while (!transfer.reported() && transfer.posted < transfer.reads.size() &&
           transfer.inFlight < maxReadsPerPull) {
      Read &read = transfer.reads[transfer.posted];
      ssize_t code = fi_read((*opened)->endpoint.get(), read.into,
                             read.sizeBytes, read.localRegion, transfer.peer,
                             read.from.address, read.from.key, &read.context);
      if (code == -FI_EAGAIN)
        break;
      if (code != 0)
        return transfer.fail(fabricError("read", code));
      ++transfer.posted;
      ++transfer.inFlight;
    }
    check(transfer);
    if (transfer.reported())
      return;
    if (transfer.posted == transfer.reads.size() && transfer.inFlight == 0)
      std::exchange(transfer.pull.done,
                    nullptr)(std::move(transfer.pull.block));
    else if (Clock::now() > transfer.deadline)
      transfer.fail({"no data came in time over libfabric"});
  }

  void collectCompletions() {
    // Short, since new commands and refused posts have no event of their own.
    constexpr int waitMs = 1;
    fid_cq *queue = (*opened)->completions.get();
    std::array<fi_cq_entry, 32> entries{};
    ssize_t count =
        fi_cq_sread(queue, entries.data(), entries.size(), nullptr, waitMs);
    for (ssize_t i = 0; i < count; ++i) {
      Read &read = *static_cast<Read *>(entries[i].op_context);
      read.hasLanded = true;
      Transfer &transfer = *read.transfer;
      --transfer.inFlight;
      transfer.deadline = Clock::now() + transfer.pull.patience;
    }
    // An error that names no read is left to that read's deadline.
    fi_cq_err_entry failure{};
    if (count == -FI_EAVAIL && fi_cq_readerr(queue, &failure, 0) == 1 &&
        failure.op_context) {
      Transfer &transfer = *static_cast<Read *>(failure.op_context)->transfer;
      --transfer.inFlight;
      transfer.fail(fabricError("read", failure.err));
    }
  }

  std::mutex mutex;
  std::condition_variable commandCame;
  std::vector<std::function<void()>> commands;

  // The thread's own.
  Expected<std::unique_ptr<FabricEndpoint>> opened = Error{};
  ReceiveBuffers buffers;
  std::list<Transfer> transfers;
  std::map<uint64_t, fi_addr_t> addresses;
  bool stopping = false;

  std::thread thread;
};

} // namespace

std::unique_ptr<FabricReader> FabricReader::start(const std::string &address,
                                                  const std::string &provider) {
  return std::make_unique<Reader>(address, provider);
}

} // namespace ds
