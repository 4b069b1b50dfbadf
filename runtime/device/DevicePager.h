// Lets the host read a field that is on a GPU, with only a few pages of it in
// the host's memory at a time. A failure is left in Device::readable.
#pragma once

#include "runtime/model/CellReader.h"

#include <list>

namespace ds {

class DevicePager final : public Pager {
public:
  /// Some of a grid's patches may be the host's.
  DevicePager(std::vector<Residence> patches, const Domain &set,
              uint64_t elementBytes, uint64_t strideBytes);

  ByteSpan at(size_t patch, uint64_t element) override;
  Residence residenceOf(size_t patch) const override { return patches[patch]; }

private:
  struct Page {
    size_t patch = 0;
    uint64_t first = 0;
    Bytes elements;
  };

  void fill(Page &page) const;

  const std::vector<Residence> patches;
  const std::vector<uint64_t> lengths;
  const uint64_t elementBytes, strideBytes, pageElements;
  const size_t mostPages;
  std::list<Page> pages; ///< The most recently used first.
};

} // namespace ds
