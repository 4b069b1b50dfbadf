// The memory that ds_alloc has lent for a stream's next block.
#pragma once

#include "runtime/model/BlockInput.h"
#include "runtime/tap/StagerLink.h"

namespace ds {

class Loans {
public:
  /// A piece of the buffer; or where `link` has none to give, ordinary memory,
  /// which is then copied as any array is.
  Expected<std::byte *> lend(StagerLink *link, const std::string &stream,
                             uint64_t sizeBytes, bool wait);

  /// Null unless the field lies in the buffer just as its column would, ghosts
  /// and all.
  const BufferPool::Lease *holderOf(const BlockInput &input,
                                    size_t field) const;
  uint64_t bytesOfBuffer() const { return lentBytes; }
  bool holdsAnyOf(const BlockInput &input) const;
  /// Gives up the leases that hold fields of `input`, to go with its block.
  std::vector<BufferPool::Lease> handOver(const BlockInput &input);
  /// Ends the loans that are left.
  void takeBack(StagerLink *link);
  /// The link that made the loans is gone, so they are ordinary memory now.
  void disown();

private:
  struct Ordinary {
    Mapping memory;
    uint64_t sizeBytes = 0;
  };

  size_t lent = 0;
  uint64_t lentBytes = 0;
  std::vector<BufferPool::Lease> leases, disowned;
  /// By a loan's place in its step. Kept, since fresh pages are slow.
  std::map<size_t, Ordinary> ordinary;
};

} // namespace ds
