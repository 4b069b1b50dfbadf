// A real read of a few random bytes, to learn whether pulls would work.
#pragma once

#include "runtime/net/Channel.h"
#include "runtime/net/FabricReader.h"
#include "runtime/net/FabricSource.h"

namespace ds {

/// The end that stands for a tap.
class FabricProbe {
public:
  /// As FabricSource::open().
  static Expected<FabricProbe> open(const std::string &address,
                                    const std::string &provider);

  /// What a reader needs.
  const message::Probe &request() const { return described; }
  /// Reads it from a second endpoint in this process.
  Status readFrom(const std::string &address) const;
  /// The endpoint, for blocks.
  std::unique_ptr<FabricSource> intoSource() &&;

private:
  Block block;
  std::unique_ptr<FabricSource> source;
  message::Probe described;
};

/// How one way to read has fared.
struct PathTrial {
  Status outcome;
  bool isLastChoice = false;
};

/// Makes trial 0, 1 and so on until one succeeds, and says why those before it
/// failed. An error of `tryPath` itself ends the trials.
Expected<std::string>
tryPathsInTurn(const std::function<Expected<PathTrial>(uint32_t)> &tryPath);

/// Says why a probe failed, and what to do about it if that is known.
Error cannotRead(const std::string &who, const std::string &provider,
                 const std::string &why);

/// A way to a stager that has been seen to work.
struct ProvenPath {
  std::unique_ptr<FabricSource> source;
  std::string passedOver; ///< Why better providers would not do, if any.
};

/// Has the `stager` read a sample by each of providersToTry() in turn, until it
/// can.
Expected<ProvenPath> provePath(Channel &stager, const std::string &provider,
                               Milliseconds timeout);

/// The end that stands for a stager. `done` is called on the reader's thread.
/// After a failure, `reader` has forgotten `peer`.
void readProbe(FabricReader &reader, uint64_t peer, const message::Probe &probe,
               std::function<void(Status)> done);
/// Waits for the outcome.
Status readProbe(FabricReader &reader, const message::Probe &probe);

/// A new outbox, which holds zeros, can stand for a probe.
message::Probe probeOf(const message::Outbox &outbox);

} // namespace ds
