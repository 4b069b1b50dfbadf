#include "runtime/device/DevicePager.h"

#include "runtime/device/Device.h"
#include "runtime/support/Lists.h"

#include <algorithm>
#include <cstring>

namespace ds {
namespace {

constexpr uint64_t devicePageBytes = 512 << 10;
/// A stencil reads a grid in several places at once.
constexpr size_t gridPages = 10, recordPages = 2;

} // namespace

DevicePager::DevicePager(std::vector<Residence> patches, const Domain &set,
                         uint64_t elementBytes, uint64_t strideBytes)
    : patches(std::move(patches)),
      lengths(transformed(
          set.patches, [](const Patch &each) { return cellsInMemory(each); })),
      elementBytes(elementBytes), strideBytes(strideBytes),
      pageElements(std::max<uint64_t>(devicePageBytes / strideBytes, 1)),
      mostPages(set.isGrid() ? gridPages : recordPages) {}

ByteSpan DevicePager::at(size_t patch, uint64_t element) {
  if (!patches[patch].device)
    return {patches[patch].address + element * elementBytes,
            (lengths[patch] - element) * elementBytes};
  uint64_t first = element - element % pageElements;
  auto page = std::ranges::find_if(pages, [&](const Page &each) {
    return each.patch == patch && each.first == first;
  });
  if (page == pages.end()) {
    page = pages.size() < mostPages ? pages.emplace(page) : std::prev(page);
    page->patch = patch;
    page->first = first;
    fill(*page);
  }
  pages.splice(pages.begin(), pages, page);
  return ByteSpan(page->elements).subspan((element - first) * elementBytes);
}

void DevicePager::fill(Page &page) const {
  uint64_t count = std::min(pageElements, lengths[page.patch] - page.first);
  Bytes &bytes = page.elements;
  bytes.resize((count - 1) * strideBytes + elementBytes);
  const auto &[device, address] = patches[page.patch];
  device->read(bytes, address + page.first * strideBytes);
  for (uint64_t i = 1; strideBytes != elementBytes && i < count; ++i)
    std::memmove(&bytes[i * elementBytes], &bytes[i * strideBytes],
                 elementBytes);
  bytes.resize(count * elementBytes);
}

} // namespace ds
