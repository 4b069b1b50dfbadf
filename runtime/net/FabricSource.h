// The tap's end of a pull over libfabric: it lays columns open to fi_read.
#pragma once

#include "runtime/net/Messages.h"

namespace ds {

class FabricSource {
public:
  /// Binds to `address` and starts a thread that answers reads, since TCP
  /// providers make no progress while the application computes. If `provider`
  /// is empty, takes the best that works there.
  static Expected<std::unique_ptr<FabricSource>>
  open(const std::string &address, const std::string &provider = "");
  /// Once this returns, no read touches the memory that was exposed.
  virtual ~FabricSource() = default;

  virtual std::string provider() const = 0;
  virtual Bytes name() const = 0;

  /// Opens the block's columns, and nothing else, until withdraw(id).
  virtual Expected<std::vector<message::Extent>> expose(uint64_t id,
                                                        const Block &block) = 0;
  virtual void withdraw(uint64_t id) = 0;
};

} // namespace ds
