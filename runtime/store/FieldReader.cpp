#include "runtime/store/FieldReader.h"

#include "runtime/format/Text.h"
#include "runtime/store/Hdf5.h"
#include "runtime/store/PartReader.h"
#include "runtime/store/Tiling.h"

#include <algorithm>
#include <list>
#include <map>

namespace ds {
namespace {

using hdf5::Handle;

/// A stencil reads a field in several places at once.
constexpr size_t maxPagesPerField = 16;
/// For one page of every field.
constexpr uint64_t pageSetBytes = 16 << 20;
constexpr uint64_t minPageBytes = 64 << 10, maxPageBytes = 2 << 20;
constexpr uint64_t maxChunkCacheBytes = 256 << 20;

/// The type that takes one field, in our form, out of a stored element.
Handle memoryType(hid_t stored, std::span<const std::string> members,
                  ScalarType scalar) {
  if (!members.empty()) {
    const char *name = members[0].c_str();
    Handle inner = memoryType(
        Handle(H5Tget_member_type(stored, H5Tget_member_index(stored, name))),
        members.subspan(1), scalar);
    Handle outer(H5Tcreate(H5T_COMPOUND, H5Tget_size(inner)));
    H5Tinsert(outer, name, 0, inner);
    return outer;
  }
  if (H5Tget_class(stored) != H5T_ARRAY)
    return hdf5::nativeType(stored, scalar);
  std::vector<hsize_t> extents(H5Tget_array_ndims(stored));
  H5Tget_array_dims2(stored, extents.data());
  return Handle(
      H5Tarray_create2(memoryType(Handle(H5Tget_super(stored)), {}, scalar),
                       extents.size(), extents.data()));
}

/// Reading in order crosses a whole layer of chunks before it is done with any,
/// so that is what the cache should hold.
Handle openCached(hid_t file, const std::string &path) {
  uint64_t chunks = 1, layerBytes = 0;
  {
    Handle dataset(H5Dopen2(file, path.c_str(), H5P_DEFAULT));
    Handle properties(H5Dget_create_plist(dataset));
    if (H5Pget_layout(properties) != H5D_CHUNKED)
      return dataset;
    std::vector<uint64_t> shape = hdf5::shapeOf(Handle(H5Dget_space(dataset)));
    std::vector<hsize_t> chunk(shape.size());
    H5Pget_chunk(properties, static_cast<int>(chunk.size()), chunk.data());
    layerBytes = H5Tget_size(Handle(H5Dget_type(dataset)));
    for (size_t d = 0; d < shape.size(); ++d) {
      layerBytes *= chunk[d];
      chunks *= d == 0 ? 1 : (shape[d] + chunk[d] - 1) / chunk[d];
    }
    layerBytes =
        std::max(layerBytes, std::min(layerBytes * chunks, maxChunkCacheBytes));
  }
  Handle access(H5Pcreate(H5P_DATASET_ACCESS));
  H5Pset_chunk_cache(access, std::min<uint64_t>(10 * chunks + 1, 100'003),
                     layerBytes, H5D_CHUNK_CACHE_W0_DEFAULT);
  return Handle(H5Dopen2(file, path.c_str(), access));
}

} // namespace

struct FieldReader::State {
  const InputFile &description;
  Handle file;
  std::map<std::string, Handle> datasets;
  Status firstFailure;
};

class FieldReader::FilePager final : public Pager {
public:
  FilePager(FieldReader reader, const InputField &field,
            std::vector<Patch> boxes, uint64_t pageBytes, size_t maxPages,
            std::function<void(uint64_t)> onRead)
      : reader(std::move(reader)), field(field), boxes(std::move(boxes)),
        pageBytes(pageBytes), maxPages(maxPages), onRead(std::move(onRead)) {}

  ByteSpan at(size_t patch, uint64_t element) override {
    uint64_t cellBytes = field.field.recordBytes();
    auto page = std::ranges::find_if(pages, [&](const Page &each) {
      return each.patch == patch && element >= each.first &&
             (element - each.first) * cellBytes < each.bytes.size();
    });
    if (page == pages.end())
      page = load(patch, element);
    pages.splice(pages.begin(), pages, page);
    return ByteSpan(page->bytes).subspan((element - page->first) * cellBytes);
  }

private:
  struct Page {
    size_t patch = 0;
    uint64_t first = 0;
    Bytes bytes;
  };

  std::list<Page>::iterator load(size_t patch, uint64_t element) {
    if (pages.size() < maxPages)
      pages.emplace_back();
    Page &page = pages.back();
    uint64_t cellBytes = field.field.recordBytes();
    Tiling tiling =
        Tiling::inRuns(shapeOf(boxes[patch]), pageBytes / cellBytes);
    Patch box = tiling.tile(tiling.tileOfElement(element));
    page.patch = patch;
    page.first = tiling.firstElement(box);
    page.bytes.resize(ownedCells(box) * cellBytes);
    for (size_t d = 0; d < box.size(); ++d)
      box[d].offset += boxes[patch][d].offset;
    Status &outcome = reader.state->firstFailure;
    if (outcome)
      outcome = reader.read(field, box, page.bytes.data());
    if (!outcome)
      std::ranges::fill(page.bytes, std::byte());
    if (onRead)
      onRead(page.bytes.size());
    return std::prev(pages.end());
  }

  FieldReader reader;
  const InputField &field;
  std::vector<Patch> boxes; ///< Of the dataset: each patch with its ghosts.
  uint64_t pageBytes;
  size_t maxPages;
  std::function<void(uint64_t)> onRead;
  std::list<Page> pages; ///< The last used first.
};

Expected<FieldReader> FieldReader::open(const InputFile &file) {
  Expected<Handle> handle = hdf5::openFile(file.path);
  if (!handle)
    return handle.error();
  FieldReader reader;
  reader.state = std::make_shared<State>(State{file, std::move(*handle)});
  return reader;
}

Status FieldReader::read(const InputField &field, const Patch &box,
                         std::byte *to) const {
  if (ownedCells(box) == 0)
    return {};
  hdf5::beginWork();
  Handle &dataset = state->datasets[field.dataset];
  if (!dataset.valid())
    dataset = openCached(state->file, field.dataset);
  Patch selected = wholeOf([&] {
    std::vector<uint64_t> shape = hdf5::shapeOf(Handle(H5Dget_space(dataset)));
    return Shape(shape.begin(), shape.end());
  }());
  std::copy_n(box.begin(), std::min(box.size(), selected.size()),
              selected.begin());
  if (canOpenAllParts(state->description)) {
    H5Dread(dataset,
            memoryType(Handle(H5Dget_type(dataset)), field.members,
                       field.field.type),
            hdf5::spaceFor(selected), hdf5::select(dataset, selected),
            H5P_DEFAULT, to);
  } else {
    dropCaches();
    if (Status read = readPartByPart(state->file, field, selected, to); !read)
      return hdf5::unreadable(state->description.path, read.error().message);
  }
  if (std::optional<std::string> failure = hdf5::takeFailure())
    return hdf5::unreadable(state->description.path,
                            "in " + quote(field.field.name) + ": " + *failure);
  return {};
}

BlockInput
FieldReader::page(int32_t rank, uint32_t reach,
                  const std::function<void(uint64_t)> &onRead) const {
  const std::vector<InputField> &fields = state->description.fields;
  BlockInput block;
  for (const InputField &field : fields) {
    bool isGrid = field.kind == FieldKind::Grid;
    auto domain =
        std::make_shared<Domain>(Domain{isGrid ? field.shape : Shape()});
    std::vector<Patch> boxes;
    for (const RankPatch &own :
         std::ranges::equal_range(field.patches, rank, {}, &RankPatch::rank)) {
      Patch &box = boxes.emplace_back(own.patch);
      Patch &patch = domain->patches.emplace_back(own.patch);
      for (size_t d = 0; isGrid && d < box.size(); ++d) {
        patch[d].ghostLo = std::min<int64_t>(reach, patch[d].offset);
        patch[d].ghostHi =
            std::min<int64_t>(reach, field.shape[d] - patch[d].end());
        box[d] = {patch[d].offset - patch[d].ghostLo, patch[d].inMemory()};
      }
      if (!isGrid)
        patch[0].offset = 0;
    }
    auto pager = std::make_shared<FilePager>(
        *this, field, std::move(boxes),
        std::clamp(pageSetBytes / fields.size(), minPageBytes, maxPageBytes),
        reach > 0 && isGrid ? maxPagesPerField : 1, onRead);
    if (field.kind == FieldKind::Records)
      block.addRecords(field.field, field.field.recordBytes(), nullptr,
                       domain->ownedCells(), pager);
    else
      block.add(field.field, {domain, {}, pager});
  }
  return block;
}

void FieldReader::dropCaches() const { state->datasets.clear(); }

Status FieldReader::pagesWereRead() const { return state->firstFailure; }

} // namespace ds
