// A real read of a few random bytes, to learn whether pulls would work.
#pragma once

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

private:
  Block block;
  std::unique_ptr<FabricSource> source;
  message::Probe described;
};

/// The end that stands for a stager. `peer` is a name that `reader` has not
/// met, and `done` is called on the reader's thread.
void readProbe(FabricReader &reader, uint64_t peer, const message::Probe &probe,
               std::function<void(Status)> done);

} // namespace ds
