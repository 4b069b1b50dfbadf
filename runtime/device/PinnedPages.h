// The pages of the tap's buffer that a GPU writes to. Pinning makes a page
// resident, so only those that are written are pinned, and they stay so for as
// long as the buffer keeps them.
#pragma once

#include "runtime/device/Driver.h"

#include <map>
#include <memory>
#include <mutex>

namespace ds {

/// Any thread may call it.
class PinnedPages {
public:
  explicit PinnedPages(const Driver &driver) : driver(driver) {}

  /// `owner` keeps the bytes mapped. If this fails, copies are only slower.
  void pin(std::span<std::byte> bytes,
           const std::shared_ptr<const void> &owner);
  /// The start of `bytes` that one copy may write: a copy must not run from one
  /// pinned range into another, or into what is not pinned.
  std::span<std::byte> firstPiece(std::span<std::byte> bytes) const;
  /// Whether there are pages that no one else holds any more.
  bool hasStale() const;
  /// Unpins those, or with `all`, everything.
  void release(bool all);
  /// For when the context has been destroyed.
  void forget();

private:
  struct Range {
    std::byte *end = nullptr;
    const void *owner = nullptr;
  };

  const Driver &driver;
  mutable std::recursive_mutex mutex;
  std::map<std::byte *, Range> ranges;
  std::map<const void *, std::shared_ptr<const void>> owners;
};

} // namespace ds
