#include "runtime/store/read/PartReader.h"

#include "runtime/store/Holes.h"

#include <algorithm>
#include <sys/resource.h>

namespace ds {
namespace {

using hdf5::Handle;

/// Half of those that are free, since the application needs some too.
uint64_t spareDescriptors() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  uint64_t used = listFolder("/proc/self/fd").size();
  // With none free, the folder cannot be listed.
  return used == 0
             ? 0
             : (limit.rlim_cur - std::min<uint64_t>(used, limit.rlim_cur)) / 2;
}

Patch boundsOf(hid_t space, size_t dims) {
  std::vector<hsize_t> first(dims), last(dims);
  H5Sget_select_bounds(space, first.data(), last.data());
  Patch box;
  for (size_t d = 0; d < dims; ++d)
    box.push_back({int64_t(first[d]), int64_t(last[d] - first[d] + 1)});
  return box;
}

} // namespace

bool canOpenAllParts(const InputFile &file) {
  return file.parts.empty() || file.parts.size() <= spareDescriptors();
}

Status readPartByPart(hid_t file, const InputField &field, const Patch &box,
                      std::byte *to) {
  uint64_t atOnce = spareDescriptors();
  if (atOnce == 0)
    return Error{"too many files are open to read its parts"};
  auto open = [&] {
    return Handle(H5Dopen2(file, field.dataset.c_str(), H5P_DEFAULT));
  };
  Handle dataset = open();
  Handle type =
      hdf5::nativeType(Handle(H5Dget_type(dataset)), field.field.type);
  Handle mappings(H5Dget_create_plist(dataset));
  size_t count = 0;
  if (H5Pget_layout(mappings) == H5D_VIRTUAL)
    H5Pget_virtual_count(mappings, &count);
  std::vector<Patch> pieces;
  for (size_t i = 0; i < count; ++i)
    if (auto piece =
            intersect(box, boundsOf(Handle(H5Pget_virtual_vspace(mappings, i)),
                                    box.size())))
      pieces.push_back(std::move(*piece));
  mappings = Handle();
  if (count == 0)
    pieces.push_back(box);

  fillWithHoles(field, {to, ownedCells(box) * sizeOf(field.field.type)});
  for (size_t i = 0; i < pieces.size(); ++i) {
    // Closing it is what closes the parts.
    if (i > 0 && i % atOnce == 0) {
      dataset = Handle();
      dataset = open();
    }
    std::vector<hsize_t> start, extents;
    for (size_t d = 0; d < box.size(); ++d) {
      start.push_back(pieces[i][d].offset - box[d].offset);
      extents.push_back(pieces[i][d].count);
    }
    Handle memory = hdf5::spaceFor(box);
    H5Sselect_hyperslab(memory, H5S_SELECT_SET, start.data(), nullptr,
                        extents.data(), nullptr);
    H5Dread(dataset, type, memory, hdf5::select(dataset, pieces[i]),
            H5P_DEFAULT, to);
  }
  return {};
}

} // namespace ds
