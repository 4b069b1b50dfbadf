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

  /// Opens the block's columns. Registering memory is slow, so they stay open
  /// for the next block that lies there. All else in its `slabs` is closed.
  virtual Expected<std::vector<message::Extent>>
  expose(const Block &block, std::span<const ByteSpan> slabs = {}) = 0;
  /// Closes the columns in `slab`. Call it before the pages go.
  virtual void withdraw(ByteSpan slab) = 0;
};

} // namespace ds
