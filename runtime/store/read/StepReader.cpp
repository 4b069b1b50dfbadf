#include "runtime/store/read/StepReader.h"

#include "runtime/model/Marshal.h"
#include "runtime/store/Checksums.h"
#include "runtime/store/GhostCells.h"
#include "runtime/store/Holes.h"
#include "runtime/store/read/PartReader.h"
#include "runtime/store/series/Series.h"
#include "runtime/support/Text.h"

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
/// What is read at a time, to be checked while it is in the processor's cache.
/// A call costs HDF5 more on a chunked or virtual dataset.
constexpr uint64_t plainPieceBytes = 256 << 10, otherPieceBytes = 1 << 20;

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

/// Reads boxes of one field as the file has them.
class RawReader {
public:
  RawReader(hid_t file, const InputField &field)
      : file(file), field(field), dataset(openCached(file, field.dataset)),
        type(memoryType(Handle(H5Dget_type(dataset)), field.members,
                        field.field.type)),
        shape(hdf5::shapeOf(Handle(H5Dget_space(dataset)))),
        isContiguous(H5Pget_layout(Handle(H5Dget_create_plist(dataset))) ==
                     H5D_CONTIGUOUS) {}

  /// From now on it keeps the dataset closed, and opens a few parts at a time.
  void spareDescriptors() { dataset = Handle(); }

  Status read(const Patch &box, std::byte *to) const {
    Patch selected = wholeOf({shape.begin(), shape.end()});
    size_t first = field.frame && !selected.empty();
    if (first > 0)
      selected[0] = {*field.frame, 1};
    std::copy_n(box.begin(), std::min(box.size(), selected.size() - first),
                selected.begin() + ptrdiff_t(first));
    if (dataset.valid())
      hdf5::readBox(dataset, type, selected, to);
    else if (Status read = readPartByPart(file, field, selected, to); !read)
      return read;
    if (std::optional<std::string> failure = hdf5::takeFailure())
      return Error{"in " + quote(field.field.name) + ": " + *failure};
    return {};
  }

  bool liesInOneRun() const { return isContiguous; }

private:
  hid_t file;
  const InputField &field;
  Handle dataset, type;
  std::vector<uint64_t> shape;
  bool isContiguous;
};

/// Reads all that the summers cover, and copies what `box` has of it to `to`.
Status readTiles(const RawReader &raw, StoredChecksums &checksums,
                 std::span<TileSummer> summers, Bytes &buffer, const Patch &box,
                 std::byte *to) {
  uint64_t cellBytes = checksums.layout().cellBytes();
  std::vector<Patch> covers;
  std::ranges::transform(summers, std::back_inserter(covers),
                         &TileSummer::cover);
  Patch around = boxAround(covers);
  uint64_t pieceBytes = raw.liesInOneRun() ? plainPieceBytes : otherPieceBytes;
  Tiling pieces = Tiling::inRuns(shapeOf(around), pieceBytes / cellBytes);
  std::vector<std::vector<TileSummer *>> meetings(pieces.count());
  for (size_t i = 0; i < summers.size(); ++i) {
    for (size_t d = 0; d < around.size(); ++d)
      covers[i][d].offset -= around[d].offset;
    pieces.forEachTileOf(covers[i], [&](uint64_t number) {
      meetings[number].push_back(&summers[i]);
    });
  }

  // The system copies faster to the start of a cache line.
  uint64_t roomBytes = ownedCells(pieces.tile(0)) * cellBytes + columnAlignment;
  buffer.resize(std::max(buffer.size(), roomBytes));
  std::byte *cells =
      buffer.data() + -uintptr_t(buffer.data()) % columnAlignment;

  Status outcome;
  const TileSummer::Visitor check = [&](uint64_t tile, uint64_t checksum) {
    if (outcome)
      outcome = checksums.check(tile, checksum);
  };
  for (uint64_t number = 0; outcome && number < pieces.count(); ++number) {
    Patch piece = pieces.tile(number);
    for (size_t d = 0; d < around.size(); ++d)
      piece[d].offset += around[d].offset;
    if (Status read = raw.read(piece, cells); !read)
      return read;
    for (TileSummer *summer : meetings[number])
      summer->add(piece, cells, check, box, to);
  }
  return outcome;
}

void borrowGhosts(Domain &domain, int64_t reach) {
  domain.ghosts = Ghosts::Borrowed;
  for (Patch &patch : domain.patches)
    for (size_t d = 0; d < patch.size(); ++d) {
      patch[d].ghostLo = std::min(reach, patch[d].offset);
      patch[d].ghostHi = std::min(reach, domain.shape[d] - patch[d].end());
    }
}

} // namespace

struct StepReader::KeptGhosts {
  std::vector<Patch> patches; ///< The grid's, with their ghosts' widths.
  /// Where each one's ghosts begin among those of all.
  std::vector<uint64_t> starts;
};

struct StepReader::State {
  const InputFile &description;
  Handle file;
  ElementReader elements;
  std::map<const InputField *, RawReader> readers;
  std::map<const InputField *, std::optional<StoredChecksums>> checksums;
  std::map<const InputField *, KeptGhosts> ghosts;
  Bytes buffer;
  Status firstFailure;
};

class StepReader::FilePager final : public Pager {
public:
  /// Reads some of a patch's memory.
  using Read = std::function<Status(size_t patch, const Patch &, std::byte *)>;

  FilePager(StepReader reader, const InputField &field, Read read,
            std::vector<Patch> boxes, uint64_t pageBytes, size_t maxPages,
            std::function<void(uint64_t)> onRead)
      : reader(std::move(reader)), field(field), read(std::move(read)),
        boxes(std::move(boxes)), pageBytes(pageBytes), maxPages(maxPages),
        onRead(std::move(onRead)) {}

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
      outcome = read(patch, box, page.bytes.data());
    if (!outcome)
      std::ranges::fill(page.bytes, std::byte());
    if (onRead)
      onRead(page.bytes.size());
    return std::prev(pages.end());
  }

  StepReader reader;
  const InputField &field;
  Read read;
  std::vector<Patch> boxes; ///< Each patch with its ghosts.
  uint64_t pageBytes;
  size_t maxPages;
  std::function<void(uint64_t)> onRead;
  std::list<Page> pages; ///< The last used first.
};

Expected<StepReader> StepReader::open(const InputFile &file) {
  Expected<Handle> handle = file.elements ? Handle() : openStep(file.path);
  if (!handle)
    return handle.error();
  StepReader reader;
  reader.state =
      std::make_shared<State>(State{file, std::move(*handle), file.elements});
  return reader;
}

hid_t StepReader::handle() const { return state->file; }

Expected<StoredChecksums *>
StepReader::checksumsOf(const InputField &field) const {
  if (!state->description.hasChecksums)
    return nullptr;
  auto known = state->checksums.find(&field);
  if (known == state->checksums.end()) {
    hdf5::beginWork();
    auto opened = StoredChecksums::open(state->file, field);
    if (std::optional<std::string> failure = hdf5::takeFailure();
        failure || !opened)
      return hdf5::unreadable(state->description.path,
                              failure ? *failure : opened.error().message);
    known = state->checksums.emplace(&field, std::move(*opened)).first;
  }
  return known->second ? &*known->second : nullptr;
}

Status StepReader::read(const InputField &field, const Patch &box,
                        std::byte *to) const {
  if (ownedCells(box) == 0)
    return {};
  if (!field.constant.empty()) {
    for (uint64_t i = 0; i < ownedCells(box); ++i)
      to = std::ranges::copy(field.constant, to).out;
    return {};
  }
  if (state->elements) {
    Status read = state->elements(field, box, to);
    return read ? read
                : hdf5::unreadable(state->description.path,
                                   read.error().message);
  }
  Expected<StoredChecksums *> checksums = checksumsOf(field);
  if (!checksums)
    return checksums.error();
  hdf5::beginWork();
  bool lacksDescriptors = !canOpenAllParts(state->description);
  if (lacksDescriptors)
    dropCaches();
  RawReader &raw =
      state->readers.try_emplace(&field, state->file, field).first->second;
  if (lacksDescriptors)
    raw.spareDescriptors();
  Patch owned;
  for (const Axis &axis : box)
    owned.push_back({axis.offset, axis.count});
  Status read = *checksums ? readChecked(field, **checksums, owned, to)
                           : raw.read(owned, to);
  return read ? read
              : hdf5::unreadable(state->description.path, read.error().message);
}

Status StepReader::readChecked(const InputField &field,
                               StoredChecksums &checksums, const Patch &box,
                               std::byte *to) const {
  const ChecksumLayout &layout = checksums.layout();
  std::vector<TileSummer> summers;
  uint64_t cells = 0;
  for (size_t i = 0; i < layout.boxes().size(); ++i)
    if (std::optional<Patch> shared = intersect(layout.boxes()[i], box)) {
      summers.emplace_back(layout, i, box);
      cells += ownedCells(*shared);
    }
  // No checksum covers a hole, so none is taken from the file.
  bool hasHoles = cells < ownedCells(box);
  if (hasHoles)
    fillWithHoles(field, {to, ownedCells(box) * layout.cellBytes()});
  // Boxes that lie side by side in the file's rows are read together.
  const RawReader &raw = state->readers.at(&field);
  size_t together = raw.liesInOneRun() && !hasHoles ? summers.size() : 1;
  for (size_t i = 0; i < summers.size(); i += together)
    if (Status read =
            readTiles(raw, checksums, std::span(summers).subspan(i, together),
                      state->buffer, box, to);
        !read)
      return read;
  return {};
}

Expected<const StepReader::KeptGhosts *>
StepReader::ghostsOf(const InputField &grid) const {
  if (state->ghosts.contains(&grid))
    return &state->ghosts.at(&grid);
  const InputFile &file = state->description;
  const InputField &table = *file.find(ghostWidthsName(grid.field.name));
  Error misfit = hdf5::unreadable(
      file.path, "the ghosts of " + quote(grid.field.name) + " do not fit it");
  if (table.shape[0] != std::ssize(grid.patches))
    return misfit;
  size_t dims = grid.shape.size();
  Shape widths(2 * dims * grid.patches.size());
  if (Status loaded = read(table, wholeOf(table.shape),
                           reinterpret_cast<std::byte *>(widths.data()));
      !loaded)
    return loaded.error();
  Domain all{grid.shape};
  for (const RankPatch &each : grid.patches) {
    const int64_t *row = &widths[2 * dims * all.patches.size()];
    Patch &patch = all.patches.emplace_back(each.patch);
    for (size_t d = 0; d < dims; ++d)
      std::tie(patch[d].ghostLo, patch[d].ghostHi) =
          std::tie(row[d], row[dims + d]);
  }
  if (!all.validate(maxColumnBytes) ||
      int64_t(all.cellsInMemory() - all.ownedCells()) !=
          file.find(ghostCellsName(grid.field.name))->shape[0])
    return misfit;
  KeptGhosts &kept = state->ghosts[&grid] = {std::move(all.patches), {0}};
  for (const Patch &patch : kept.patches)
    kept.starts.push_back(kept.starts.back() + cellsInMemory(patch) -
                          ownedCells(patch));
  return &kept;
}

/// `box` is one run of the patch's memory, and so has one run of each box of
/// ghosts.
Status StepReader::readWithGhosts(const InputField &grid, size_t patch,
                                  const Patch &box, std::byte *to) const {
  const KeptGhosts &kept = state->ghosts.at(&grid);
  uint64_t cellBytes = grid.field.recordBytes();
  Bytes cells;
  auto take = [&](const InputField &field, const Patch &source,
                  const Patch &part) {
    cells.resize(ownedCells(part) * cellBytes);
    Status loaded = read(field, source, cells.data());
    copyBox(part, cellBytes, part, cells.data(), box, to);
    return loaded;
  };
  Status loaded;
  if (std::optional<Patch> owned = intersect(grid.patches[patch].patch, box))
    loaded = take(grid, *owned, *owned);
  uint64_t start = kept.starts[patch];
  for (const Patch &side : ghostBoxes(kept.patches[patch])) {
    if (std::optional<Patch> part = intersect(side, box); part && loaded)
      loaded = take(
          *state->description.find(ghostCellsName(grid.field.name)),
          {{int64_t(start + placeIn(side, *part)), int64_t(ownedCells(*part))}},
          *part);
    start += ownedCells(side);
  }
  return loaded;
}

BlockInput StepReader::page(std::optional<int32_t> rank, uint32_t reach,
                            const std::function<void(uint64_t)> &onRead) const {
  const std::vector<InputField> &fields = state->description.fields;
  BlockInput block;
  block.attributes = rank ? state->description.attributesOf(*rank)
                          : state->description.attributes;
  uint64_t pageBytes =
      std::clamp(pageSetBytes / std::max<size_t>(fields.size(), 1),
                 minPageBytes, maxPageBytes);
  for (const InputField &field : fields) {
    bool isGrid = field.kind == FieldKind::Grid;
    std::span own = field.patchesOf(rank);
    size_t first = own.data() - field.patches.data();
    std::vector<Patch> boxes;
    std::ranges::transform(own, std::back_inserter(boxes), &RankPatch::patch);
    Domain set = field.setOf(boxes);

    FilePager::Read read = [*this, &field](size_t, const Patch &box,
                                           std::byte *to) {
      return this->read(field, box, to);
    };
    FieldInput input{field.field.recordBytes()};
    // Holes that no value marks would be taken for numbers.
    if (isGrid && !field.widenedTo &&
        (!needsFill(field) || !field.fill.empty()))
      input.fetch = [*this, &field, read, pageBytes, onRead](const Patch &box) {
        return std::make_shared<FilePager>(
            *this, field, read, std::vector<Patch>{box}, pageBytes, 1, onRead);
      };

    if (reach > 0 && field.ghosts == StoredGhosts::Kept) {
      if (Expected<const KeptGhosts *> kept = ghostsOf(field)) {
        set.ghosts = Ghosts::AsPut;
        std::copy_n((*kept)->patches.begin() + ptrdiff_t(first), own.size(),
                    set.patches.begin());
        read = [*this, &field, first](size_t patch, const Patch &box,
                                      std::byte *to) {
          return readWithGhosts(field, first + patch, box, to);
        };
      } else if (state->firstFailure) {
        state->firstFailure = kept.error();
      }
    } else if (reach > 0 && isGrid && field.ghosts == StoredGhosts::None &&
               !needsFill(field)) {
      // Not among holes of integers, which a stencil would take for numbers.
      borrowGhosts(set, reach);
    }

    boxes.clear();
    for (const Patch &patch : set.patches) {
      Patch &box = boxes.emplace_back();
      for (const Axis &axis : patch)
        box.push_back({axis.offset - axis.ghostLo, axis.inMemory()});
      if (!isGrid)
        box[0].offset = own[0].patch[0].offset;
    }
    input.pager = std::make_shared<FilePager>(
        *this, field, std::move(read), std::move(boxes), pageBytes,
        reach > 0 && isGrid ? maxPagesPerField : 1, onRead);
    block.add(field.field, set, std::move(input));
  }
  return block;
}

void StepReader::dropCaches() const { state->readers.clear(); }

Status StepReader::pagesWereRead() const { return state->firstFailure; }

} // namespace ds
