#include "runtime/stager/group/StagerGroupLink.h"

#include "runtime/support/Threads.h"

#include <cstdlib>
#include <list>

#ifndef DS_WITHOUT_MPI
#include <mpi.h>
#endif

namespace ds {
namespace {

/// Messages told and heard.
using Tally = std::array<uint64_t, 2>;

} // namespace

#ifdef DS_WITHOUT_MPI

/// Every stager is alone, so none is ever made.
class StagerGroupLink::Courier {
public:
  Courier(const std::function<void(Bytes)> &, const std::function<void()> &) {
    std::abort();
  }
  void post(uint32_t, const Bytes &) { std::abort(); }
  bool hasEnded(std::optional<Tally>) { std::abort(); }
};

#else

namespace {

/// Communicator's own messages have tag 0.
constexpr int tag = 1;
/// MPI has nothing to sleep on, so it is asked less often the longer it has
/// had nothing to say.
constexpr std::chrono::microseconds shortestPause(20), longestPause(2000);

} // namespace

// MPI's default handler ends the job on any failure, so none is checked. The
// checker cannot follow requests that are completed by MPI_Test.
// NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker)
class StagerGroupLink::Courier {
public:
  Courier(std::function<void(Bytes)> deliver, std::function<void()> wake)
      : deliver(std::move(deliver)), wake(std::move(wake)),
        thread(startQuietThread("ds-group", [this] { run(); })) {}
  ~Courier() { thread.join(); }

  void post(uint32_t stager, Bytes bytes) {
    std::lock_guard lock(mutex);
    outbox.push_back({int(stager), std::move(bytes)});
    changed.notify_one();
  }

  bool hasEnded(std::optional<Tally> own) {
    std::lock_guard lock(mutex);
    atRest = own;
    return ended;
  }

private:
  struct Parcel {
    int stager = 0;
    Bytes bytes;
    MPI_Request request = MPI_REQUEST_NULL;
  };

  static bool isDone(MPI_Request &request) {
    int done = 0;
    MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    return done != 0;
  }

  bool receive() const {
    int came = 0, length = 0;
    MPI_Status status;
    MPI_Iprobe(MPI_ANY_SOURCE, tag, MPI_COMM_WORLD, &came, &status);
    if (!came)
      return false;
    MPI_Get_count(&status, MPI_BYTE, &length);
    Bytes bytes(length);
    MPI_Recv(bytes.data(), length, MPI_BYTE, status.MPI_SOURCE, tag,
             MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    deliver(std::move(bytes));
    return true;
  }

  /// All are at rest for good once two counts in a row find the same number of
  /// messages told as heard.
  bool countAgain(std::optional<Tally> own) {
    if (counting == MPI_REQUEST_NULL && own) {
      previous = total;
      total = *own;
      MPI_Iallreduce(MPI_IN_PLACE, total.data(), 2, MPI_UINT64_T, MPI_SUM,
                     MPI_COMM_WORLD, &counting);
    }
    return counting != MPI_REQUEST_NULL && isDone(counting) &&
           total == previous && total[0] == total[1];
  }

  void run() {
    std::list<Parcel> underWay;
    Instant lastNews = Clock::now();
    std::unique_lock lock(mutex);
    while (!ended) {
      std::list<Parcel> fresh = std::exchange(outbox, {});
      std::optional<Tally> own = atRest;
      lock.unlock();
      for (Parcel &parcel : fresh)
        MPI_Isend(parcel.bytes.data(), int(parcel.bytes.size()), MPI_BYTE,
                  parcel.stager, tag, MPI_COMM_WORLD, &parcel.request);
      underWay.splice(underWay.end(), fresh);
      bool hasNews = !underWay.empty();
      underWay.remove_if([](Parcel &each) { return isDone(each.request); });
      while (receive())
        hasNews = true;
      bool isOver = countAgain(own);
      if (hasNews)
        lastNews = Clock::now();
      lock.lock();
      ended = isOver;
      if (!ended && outbox.empty())
        changed.wait_for(
            lock, std::clamp<Clock::duration>((Clock::now() - lastNews) / 4,
                                              shortestPause, longestPause));
    }
    wake();
  }

  std::function<void(Bytes)> deliver;
  std::function<void()> wake;
  MPI_Request counting = MPI_REQUEST_NULL;
  Tally total{0, UINT64_MAX}, previous{};

  std::mutex mutex;
  std::condition_variable changed;
  std::list<Parcel> outbox;
  std::optional<Tally> atRest;
  bool ended = false;
  std::thread thread;
};
// NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker)

#endif

StagerGroupLink::StagerGroupLink(TreeRank treeRank, Mailbox &loop,
                                 Listener listener)
    : self(treeRank.own), loop(loop),
      hear([this,
            listener = std::move(listener)](stager_group::Message incoming) {
        ++heard;
        listener(std::move(incoming));
      }) {
  if (treeRank.isAlone())
    return;
  courier = std::make_unique<Courier>(
      [this](const Bytes &bytes) {
        this->loop.post([this, incoming = *decode<stager_group::Message>(
                                   bytes, "message")]() mutable {
          hear(std::move(incoming));
        });
      },
      [this] { this->loop.post([] {}); });
}

StagerGroupLink::~StagerGroupLink() = default;

void StagerGroupLink::tell(uint32_t stager, stager_group::Message outgoing) {
  ++told;
  if (stager != self)
    return courier->post(stager, encode(outgoing));
  loop.post([this, outgoing = std::move(outgoing)]() mutable {
    hear(std::move(outgoing));
  });
}

bool StagerGroupLink::allAreAtRest(bool isAtRest) {
  if (!courier)
    return isAtRest && told == heard;
  return courier->hasEnded(isAtRest ? std::optional(Tally{told, heard})
                                    : std::nullopt);
}

} // namespace ds
