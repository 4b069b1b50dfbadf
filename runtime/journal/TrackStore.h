// The records that services track, in OUT/.ds/tracks/. Each output that selects
// any adds a *link*: a file with their rows and the name of the link before,
// named by its checksum. A link never changes, so a restart, a new stager and
// recovery need only the name that the params had at some output.
#pragma once

#include "runtime/model/Tracking.h"
#include "runtime/reduce/TrackedRecords.h"
#include "runtime/support/Files.h"

#include <atomic>
#include <map>
#include <mutex>

namespace ds {

/// A service's tracked records as of one link. They stay while this does.
struct TrackView {
  std::unique_lock<std::mutex> lock;
  const TrackedRecords *records = nullptr;
  size_t count = 0;
};

/// Any thread may call it.
class TrackStore {
public:
  /// `state` is OUT/.ds. If it is empty, the records are only in memory.
  /// Once a service's files have `mostBytes`, view() fails for it.
  explicit TrackStore(const Path &state, uint64_t mostBytes = UINT64_MAX >> 1)
      : folder(state.empty() ? state : state / "tracks"), mostBytes(mostBytes) {
  }

  /// Of memory.
  uint64_t sizeBytes();

  Expected<TrackView> view(const std::string &service, uint64_t link);
  /// Returns the name of the link that has these after those of `link`.
  Expected<uint64_t> add(const std::string &service, uint64_t link,
                         const Arrivals &arrivals, bool sync);

private:
  /// The rows of some links, each of which follows the one before.
  struct Chain {
    TrackedRecords records;
    std::map<uint64_t, size_t> counts = {{0, 0}}; ///< Up to each link's end.
    uint64_t newest = 0, fileBytes = 0;

    Status append(uint64_t link, ByteSpan file);
  };
  struct OfService {
    std::mutex mutex;
    Chain chain;
    std::atomic<uint64_t> sizeBytes = 0;
  };

  OfService &of(const std::string &service);
  Path pathOf(uint64_t link) const { return folder / std::to_string(link); }
  /// Makes the link the chain's newest.
  Status load(Chain &chain, uint64_t link) const;

  const Path folder;
  const uint64_t mostBytes;
  std::mutex mutex;
  std::map<std::string, OfService> services;
};

} // namespace ds
