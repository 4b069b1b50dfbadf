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

/// A column, or a piece of one.
struct Read {
  fi_context2 context{}; ///< First, so that a completion points at the Read.
  Transfer *transfer = nullptr;
  std::byte *into = nullptr;
  uint64_t sizeBytes = 0;
  message::Extent from;
  void *localRegion = nullptr;
  /// If it ends its column: that column's checksum.
  std::optional<uint64_t> endsWith;
  bool hasLanded = false;
};

struct Transfer {
  FabricReader::Pull pull;
  fi_addr_t peer = FI_ADDR_UNSPEC;
  std::vector<FabricEndpoint::Region> regions;
  std::deque<Read> unposted, unchecked;
  size_t inFlight = 0;
  uint64_t postedBytes = 0;
  bool isPaused = false;
  RunningChecksum column;
  Instant deadline;

  bool isAtRest() const { return reported() || isPaused; }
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

  void allow(uint64_t id, uint64_t totalBytes) override {
    post([this, id, totalBytes] {
      for (Transfer &transfer : transfers)
        if (transfer.pull.id == id) {
          transfer.pull.allowedBytes = totalBytes;
          transfer.isPaused = false;
          transfer.deadline = Clock::now() + transfer.pull.patience;
        }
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
      if (std::ranges::all_of(transfers, &Transfer::isAtRest))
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
      if (!std::ranges::all_of(transfers, &Transfer::isPaused))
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
    if (sizeBytes == 0)
      return {};
    void *localRegion = nullptr;
    if (fabric.needsLocalRegions()) {
      Expected<FabricEndpoint::Region> region =
          fabric.registerMemory({column, sizeBytes}, FI_READ);
      if (!region)
        return region.error();
      localRegion = fi_mr_desc(region->handle.get());
      transfer.regions.push_back(std::move(*region));
    }
    transfer.unposted.push_back(
        {{}, &transfer, column, sizeBytes, extent, localRegion, expected});
    return {};
  }

  /// Each piece is hashed as it lands, while it is still in the cache.
  static void check(Transfer &transfer) {
    for (std::deque<Read> &reads = transfer.unchecked;
         !transfer.reported() && !reads.empty() && reads.front().hasLanded;
         reads.pop_front()) {
      const Read &read = reads.front();
      transfer.column.add({read.into, read.sizeBytes});
      if (read.endsWith &&
          std::exchange(transfer.column, {}).value() != *read.endsWith)
        transfer.fail({"a column does not match its checksum"});
    }
  }

  /// Posts the next piece. False if there is none to post now.
  bool postRead(Transfer &transfer) {
    if (transfer.reported() || transfer.unposted.empty() ||
        transfer.inFlight == maxReadsPerPull ||
        transfer.postedBytes == transfer.pull.allowedBytes)
      return false;
    Read &rest = transfer.unposted.front();
    Read &read = transfer.unchecked.emplace_back(rest);
    read.sizeBytes = std::min<uint64_t>(
        {rest.sizeBytes, chunkBytes, (*opened)->info->ep_attr->max_msg_size,
         transfer.pull.allowedBytes - transfer.postedBytes});
    if (ssize_t code =
            fi_read((*opened)->endpoint.get(), read.into, read.sizeBytes,
                    read.localRegion, transfer.peer, read.from.address,
                    read.from.key, &read.context)) {
      transfer.unchecked.pop_back();
      if (code != -FI_EAGAIN)
        transfer.fail(fabricError("read", code));
      return false;
    }
    ++transfer.inFlight;
    transfer.postedBytes += read.sizeBytes;
    rest.into += read.sizeBytes;
    rest.from.address += read.sizeBytes;
    rest.sizeBytes -= read.sizeBytes;
    if (rest.sizeBytes == 0)
      transfer.unposted.pop_front();
    else
      read.endsWith.reset();
    return true;
  }

  void advance(Transfer &transfer) {
    while (postRead(transfer)) {
    }
    check(transfer);
    if (transfer.isAtRest())
      return;
    Pull &pull = transfer.pull;
    if (transfer.unposted.empty() && transfer.inFlight == 0) {
      std::exchange(pull.done, nullptr)(std::move(pull.block));
    } else if (transfer.postedBytes == pull.allowedBytes &&
               transfer.inFlight == 0) {
      transfer.isPaused = true;
      pull.paused(transfer.postedBytes);
    } else if (Clock::now() > transfer.deadline) {
      transfer.fail({"no data came in time over libfabric"});
    }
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
