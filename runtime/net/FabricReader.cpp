#include "runtime/net/FabricReader.h"

#include "runtime/model/Marshal.h"
#include "runtime/net/FabricEndpoint.h"
#include "runtime/net/ReceiveBuffers.h"
#include "runtime/sched/PullWindow.h"
#include "runtime/support/Checksum.h"
#include "runtime/support/SpillBuffer.h"
#include "runtime/support/Text.h"
#include "runtime/support/Threads.h"

#include <algorithm>
#include <condition_variable>
#include <list>
#include <map>
#include <rdma/fi_rma.h>
#include <set>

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
  uint64_t scratchOffset = 0;
  uint64_t sizeBytes = 0;
  uint64_t remoteAddress = 0;
  FabricEndpoint::RemoteKey key;
  void *localRegion = nullptr;
  /// If it ends its column: that column's checksum.
  std::optional<uint64_t> endsWith;
  bool hasLanded = false;
  std::optional<PullWindow::Read> inWindow;
};

/// Where the pieces of a streamed block land, in turn, on their way to a file.
struct Ring {
  SpillBuffer file;
  Mapping memory;
  void *localRegion = nullptr;
  uint64_t slotBytes = 0, piecesPosted = 0;

  std::byte *nextSlot() const {
    return memory.get() + piecesPosted % maxReadsPerPull * slotBytes;
  }
};

struct Transfer {
  FabricReader::Pull pull;
  fi_addr_t peer = FI_ADDR_UNSPEC;
  std::optional<Ring> ring;
  std::list<Read> unposted, unchecked;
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

/// A receive buffer that the provider knows. The region goes before the memory.
struct Registered {
  Mapping memory;
  uint64_t sizeBytes = 0;
  FabricEndpoint::Region region;
};

class Reader final : public FabricReader {
public:
  Reader(const std::string &address, const std::string &provider,
         uint64_t maxIdleBytes)
      : buffers(maxIdleBytes),
        thread(startQuietThread("ds-pull", [this, address, provider] {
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

  void allow(uint64_t id, uint64_t totalBytes, bool isGentle) override {
    post([=, this] {
      for (Transfer &transfer : transfers)
        if (transfer.pull.id == id) {
          transfer.pull.allowedBytes = totalBytes;
          transfer.pull.isGentle = isGentle;
          transfer.isPaused = false;
          transfer.deadline = Clock::now() + transfer.pull.patience;
        }
    });
  }

  void forget(uint64_t peer) override {
    post([this, peer] {
      for (Transfer &transfer : transfers)
        if (transfer.pull.peer == peer)
          transfer.fail({"its tap has gone"});
      if (addresses.contains(peer))
        departed.insert(peer);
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
    if (opened && (*opened)->provider() != provider)
      opened = Error{"the tap has libfabric's provider " + quote(provider) +
                     ", but the stager's of that name is " +
                     quote((*opened)->provider())};
    while (!stopping) {
      std::unique_lock lock(mutex);
      if (std::ranges::all_of(transfers, &Transfer::isAtRest))
        commandCame.wait(lock, [this] { return !commands.empty(); });
      std::vector<std::function<void()>> batch = std::exchange(commands, {});
      lock.unlock();
      for (const auto &command : batch)
        command();
      busyPeers.clear();
      now = Clock::now();
      for (Transfer &transfer : transfers)
        advance(transfer);
      // A read that was given up on can still land, so its memory stays.
      transfers.remove_if([](const Transfer &transfer) {
        return transfer.reported() && transfer.inFlight == 0;
      });
      std::erase_if(registered, [](const auto &each) {
        return each.second.memory.use_count() == 1;
      });
      // A provider closes a peer's connection only as it makes progress.
      if (freeAddresses() ||
          !std::ranges::all_of(transfers, &Transfer::isPaused))
        collectCompletions();
    }
    // Regions and keys go before the endpoint, and what reads land in after it.
    registered.clear();
    for (Transfer &transfer : transfers) {
      transfer.unposted.clear();
      for (Read &read : transfer.unchecked)
        read.key.reset();
    }
    opened = Error{};
  }

  /// An address must outlast the reads that name it. Returns whether any went.
  bool freeAddresses() {
    return std::erase_if(departed, [this](uint64_t peer) {
      if (std::ranges::any_of(transfers, [&](const Transfer &transfer) {
            return transfer.pull.peer == peer;
          }))
        return false;
      fi_av_remove((*opened)->peers.get(), &addresses.at(peer), 1, 0);
      addresses.erase(peer);
      return true;
    });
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

    if (!pull.scratchFolder.empty() && pull.block.sizeBytes() > 0)
      if (Status made = makeRing(transfer); !made)
        return made;
    return planReads(transfer);
  }

  /// The descriptor for reads into `buffer`; null if the provider needs none.
  /// It is kept for the next block that lands there.
  Expected<void *> registerLocally(const Mapping &buffer, uint64_t sizeBytes) {
    if (!(*opened)->demands(FI_MR_LOCAL) || sizeBytes == 0)
      return {nullptr};
    Registered &known = registered[buffer.get()];
    known.memory = ReceiveBuffers::memoryUnder(buffer);
    if (known.sizeBytes < sizeBytes) {
      Expected<FabricEndpoint::Region> region =
          (*opened)->registerMemory({buffer.get(), sizeBytes}, FI_READ);
      if (!region)
        return region.error();
      known.region = std::move(*region);
      known.sizeBytes = sizeBytes;
    }
    return fi_mr_desc(known.region.handle.get());
  }

  Status makeRing(Transfer &transfer) {
    uint64_t slotBytes = std::min(chunkBytes, transfer.pull.block.sizeBytes());
    uint64_t ringBytes = slotBytes * maxReadsPerPull;
    Expected<Mapping> memory = buffers.take(ringBytes);
    Expected<void *> region =
        memory ? registerLocally(*memory, ringBytes) : memory.error();
    if (!region)
      return region.error();
    transfer.ring = {SpillBuffer(transfer.pull.scratchFolder), *memory, *region,
                     slotBytes};
    return {};
  }

  Status planReads(Transfer &transfer) {
    const message::Extent *extent = transfer.pull.extents.data();
    uint64_t scratchOffset = 0;
    for (Part &part : transfer.pull.block.parts) {
      std::vector<std::byte *> columns(part.fields.size());
      Expected<void *> region = {transfer.ring ? transfer.ring->localRegion
                                               : nullptr};
      if (!transfer.ring) {
        Expected<Mapping> memory = buffers.take(paddedBytes(part));
        region = memory ? registerLocally(*memory, paddedBytes(part))
                        : memory.error();
        if (!region)
          return region.error();
        columns = placeColumns(part, *memory);
      }
      for (size_t i = 0; i < columns.size(); ++i, ++extent) {
        uint64_t sizeBytes = part.columnBytes(i);
        if (sizeBytes == 0)
          continue;
        auto key = (*opened)->keyOf(*extent);
        if (!key)
          return key.error();
        transfer.unposted.push_back({{},
                                     &transfer,
                                     columns[i],
                                     scratchOffset,
                                     sizeBytes,
                                     extent->address,
                                     *key,
                                     *region,
                                     part.checksums[i]});
        scratchOffset += alignUp(sizeBytes, columnAlignment);
      }
    }
    return {};
  }

  static Status mapScratch(Transfer &transfer) {
    uint64_t offset = 0;
    for (Part &part : transfer.pull.block.parts) {
      Expected<Sealed> sealed =
          transfer.ring->file.seal(offset, paddedBytes(part));
      if (!sealed)
        return sealed.error();
      placeColumns(part, sealed->memory);
      part.isMapped = true;
      offset += paddedBytes(part);
    }
    return {};
  }

  /// Each piece is hashed as it lands, while it is still in the cache.
  static void check(Transfer &transfer) {
    for (std::list<Read> &reads = transfer.unchecked;
         !transfer.reported() && !reads.empty() && reads.front().hasLanded;
         reads.pop_front()) {
      const Read &read = reads.front();
      transfer.column.add({read.into, read.sizeBytes});
      if (read.endsWith &&
          std::exchange(transfer.column, {}).value() != *read.endsWith)
        transfer.fail({"a column does not match its checksum"});
      if (!transfer.ring)
        continue;
      SpillBuffer &file = transfer.ring->file;
      file.write(read.scratchOffset, {read.into, read.sizeBytes});
      if (!file.outcome())
        transfer.fail(file.outcome().error());
    }
  }

  /// Posts the next piece. False if there is none to post now.
  bool postRead(Transfer &transfer) {
    if (transfer.reported() || transfer.unposted.empty() ||
        (transfer.ring ? transfer.unchecked.size() : transfer.inFlight) ==
            maxReadsPerPull ||
        transfer.postedBytes == transfer.pull.allowedBytes ||
        busyPeers.contains(transfer.peer))
      return false;
    bool isGentle = transfer.pull.isGentle;
    if (isGentle && !window.hasRoom(now)) {
      // Waiting for its turn is no fault of its tap's.
      if (transfer.inFlight == 0)
        transfer.deadline = now + transfer.pull.patience;
      return false;
    }
    Read &rest = transfer.unposted.front();
    Read &read = transfer.unchecked.emplace_back(rest);
    read.sizeBytes = std::min<uint64_t>(
        {rest.sizeBytes, chunkBytes, (*opened)->info->ep_attr->max_msg_size,
         transfer.pull.allowedBytes - transfer.postedBytes,
         isGentle ? window.pieceBytes() : UINT64_MAX});
    if (transfer.ring)
      read.into = transfer.ring->nextSlot();
    if (ssize_t code = fi_read((*opened)->endpoint.get(), read.into,
                               read.sizeBytes, read.localRegion, transfer.peer,
                               read.remoteAddress, *read.key, &read.context)) {
      transfer.unchecked.pop_back();
      if (code == -FI_EAGAIN)
        busyPeers.insert(transfer.peer);
      else
        transfer.fail(fabricError("read", code));
      return false;
    }
    if (isGentle)
      read.inWindow = window.post(read.sizeBytes, Clock::now());
    ++transfer.inFlight;
    transfer.postedBytes += read.sizeBytes;
    if (transfer.ring)
      ++transfer.ring->piecesPosted;
    else
      rest.into += read.sizeBytes;
    rest.scratchOffset += read.sizeBytes;
    rest.remoteAddress += read.sizeBytes;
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
    // The check has freed slots.
    while (transfer.ring && postRead(transfer)) {
    }
    if (transfer.isAtRest())
      return;
    Pull &pull = transfer.pull;
    if (transfer.unposted.empty() && transfer.inFlight == 0) {
      if (Status mapped = transfer.ring ? mapScratch(transfer) : Status();
          !mapped)
        return transfer.fail(mapped.error());
      std::exchange(pull.done, nullptr)(std::move(pull.block));
    } else if (transfer.postedBytes == pull.allowedBytes &&
               transfer.inFlight == 0) {
      transfer.isPaused = true;
      pull.paused(transfer.postedBytes);
    } else if (now > transfer.deadline) {
      transfer.fail({"no data came in time over libfabric"});
    }
  }

  void collectCompletions() {
    // Short, since new commands and refused posts have no event of their own.
    constexpr Milliseconds longestWait(1);
    fid_cq *queue = (*opened)->completions.get();
    // Many, since every call is followed by a walk over all transfers.
    std::array<fi_cq_entry, 1024> entries;
    ssize_t count = (*opened)->awaitCompletions(entries, longestWait);
    for (ssize_t i = 0; i < count; ++i) {
      Read &read = *static_cast<Read *>(entries[i].op_context);
      read.hasLanded = true;
      if (read.inWindow)
        window.land(*read.inWindow, Clock::now());
      Transfer &transfer = *read.transfer;
      --transfer.inFlight;
      if (transfer.pull.landedBytes)
        *transfer.pull.landedBytes += read.sizeBytes;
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
  std::map<const std::byte *, Registered> registered;
  std::list<Transfer> transfers;
  std::map<uint64_t, fi_addr_t> addresses;
  std::set<uint64_t> departed;   ///< Of those in `addresses`.
  std::set<fi_addr_t> busyPeers; ///< Those that refused a read in this round.
  PullWindow window;
  Instant now; ///< As of this round.
  bool stopping = false;

  std::thread thread;
};

} // namespace

std::unique_ptr<FabricReader> FabricReader::start(const std::string &address,
                                                  const std::string &provider,
                                                  uint64_t maxIdleBytes) {
  return std::make_unique<Reader>(address, provider, maxIdleBytes);
}

} // namespace ds
