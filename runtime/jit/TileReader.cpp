#include "runtime/jit/TileReader.h"

#include "runtime/model/Scalars.h"
#include "runtime/support/Lists.h"

#include <algorithm>

namespace ds {
namespace {

/// With a constant `Dims`, a cell is a store or two.
template <size_t Dims, class Integer>
void writeRow(Integer *to, const Integer *first, size_t dims, Integer step,
              int64_t count) {
  dims = Dims ? Dims : dims;
  Integer cell[maxDims] = {};
  std::copy_n(first, dims, cell);
  for (int64_t i = 0; i < count; ++i, to += dims) {
    std::copy_n(cell, dims, to);
    to[dims - 1] = cell[dims - 1] + Integer(i) * step;
  }
}

/// With a constant `Width`, it reads the columns side by side, unrolled.
template <class T, size_t Width>
void zip(T *__restrict to, const std::byte *const *columns, size_t width,
         uint64_t count) {
  width = Width ? Width : width;
  for (uint64_t i = 0; i < count; ++i)
    for (size_t k = 0; k < width; ++k)
      to[i * width + k] = load<T>(columns[k], i);
}

} // namespace

void CoordinateWriter::enterPatch() {
  const Patch &patch = domain.patches[nextPatch++];
  taken.clear();
  leftInPatch = 1;
  for (size_t d = 0; d < patch.size(); ++d) {
    CutAxis along = cut.empty() ? CutAxis{0, 1, domain.shape[d]} : cut[d];
    Axis part = along.within(patch[d]);
    taken.push_back(
        {along.start + part.offset * along.step, along.step, part.count});
    leftInPatch *= part.count;
  }
  done.assign(patch.size(), 0);
}

template <class Integer>
void CoordinateWriter::write(Integer *to, uint64_t count) {
  size_t dims = domain.shape.size();
  auto *write = dims == 3   ? writeRow<3, Integer>
                : dims == 2 ? writeRow<2, Integer>
                            : writeRow<0, Integer>;
  while (count > 0) {
    while (leftInPatch == 0)
      enterPatch();
    Integer first[maxDims];
    for (size_t d = 0; d < dims; ++d)
      first[d] = Integer(taken[d].start + done[d] * taken[d].step);
    int64_t run = std::min(int64_t(count), taken.back().count - done.back());
    if (to) {
      write(to, first, dims, Integer(taken.back().step), run);
      to += run * dims;
    }
    count -= run;
    leftInPatch -= run;
    for (size_t d = dims; d-- > 0; done[d] = 0) {
      done[d] += std::exchange(run, 1);
      if (done[d] < taken[d].count)
        break;
    }
  }
}

TileReader::TileReader(const Layout &layout,
                       std::span<const std::byte *const> fields) {
  for (size_t i = 0; i < layout.size(); ++i)
    channels.push_back({layout[i].strideBytes, fields[i]});
}

Expected<TileReader> TileReader::open(const Layout &layout,
                                      std::span<const Source> sources,
                                      const BlockInput &block,
                                      SweptCells *cells, TrackLookup *lookup) {
  TileReader reader;
  reader.lookup = lookup;
  for (size_t i = 0; i < layout.size(); ++i) {
    const Source &source = sources[i];
    const FieldInput &input = block.inputs[source.field];
    Channel &channel = reader.channels.emplace_back(Channel{
        .strideBytes = layout[i].strideBytes, .type = layout[i].field.type});
    reader.isPaged |= input.pager != nullptr;
    if (source.kind == Source::Kind::Standing) {
      reader.firstLookedUp = i;
      lookup->readIds(block, source.field);
    }
    channel.needsBuffer = cells || source.kind >= Source::Kind::Standing ||
                          input.patches.empty() ||
                          input.strideBytes != channel.strideBytes;
    if (!channel.needsBuffer) {
      channel.inPlace = input.patches[0];
    } else if (source.kind == Source::Kind::Coordinates) {
      channel.coordinates.emplace(cells->set(), cells->cut);
    } else if (source.kind == Source::Kind::Field) {
      Expected<std::vector<CellReader>> readers =
          cells ? cells->read(source) : std::vector{block.read(source.field)};
      if (!readers)
        return errorAt(source.origin, readers.error().message);
      channel.cells = std::move(*readers);
    }
  }
  return reader;
}

void TileReader::Channel::interleave(uint64_t count) {
  std::array<const std::byte *, maxAxisComponents> columns{};
  for (size_t i = 0; i < cells.size(); ++i)
    columns[i] =
        cells[i].next(count, component.data() + i * count * sizeOf(type));
  withType(type, [&]<class T>(T) {
    (cells.size() == 3 ? zip<T, 3>
                       : zip<T, 0>)(reinterpret_cast<T *>(buffer.data()),
                                    columns.data(), cells.size(), count);
  });
}

std::optional<TileReader> TileReader::fork() const {
  if (isPaged || lookup)
    return std::nullopt;
  TileReader other;
  for (const Channel &own : channels)
    other.channels.push_back({own.strideBytes, own.inPlace, own.cells,
                              own.coordinates, own.type, own.needsBuffer});
  return other;
}

void TileReader::skip(uint64_t count) {
  for (Channel &channel : channels) {
    if (!channel.needsBuffer)
      channel.inPlace += count * channel.strideBytes;
    for (CellReader &reader : channel.cells)
      reader.skip(count);
    if (channel.coordinates)
      channel.coordinates->write<int64_t>(nullptr, count);
  }
}

bool TileReader::reserve(uint64_t records) {
  return std::ranges::all_of(channels, [&](Channel &channel) {
    if (channel.needsBuffer)
      channel.buffer = Buffer(records * channel.strideBytes);
    if (channel.cells.size() > 1)
      channel.component = Buffer(records * channel.strideBytes);
    return (!channel.needsBuffer || channel.buffer.data()) &&
           (channel.cells.size() <= 1 || channel.component.data());
  });
}

bool TileReader::next(uint64_t count, std::span<const std::byte *> fields) {
  bool isInPlace = !isPaged;
  for (size_t i = 0; i < channels.size(); ++i) {
    Channel &channel = channels[i];
    if (!channel.needsBuffer) {
      fields[i] = channel.inPlace;
      channel.inPlace += count * channel.strideBytes;
      continue;
    }
    std::byte *buffer = channel.buffer.data();
    fields[i] = channel.cells.size() == 1 ? channel.cells[0].next(count, buffer)
                                          : buffer;
    isInPlace &= fields[i] != buffer;
    if (channel.cells.size() > 1)
      channel.interleave(count);
    if (channel.coordinates && channel.type == ScalarType::I32)
      channel.coordinates->write(reinterpret_cast<int32_t *>(buffer), count);
    else if (channel.coordinates)
      channel.coordinates->write(reinterpret_cast<int64_t *>(buffer), count);
  }
  if (lookup)
    lookup->next(count, transformed(std::span(channels).subspan(firstLookedUp),
                                    [](const Channel &channel) {
                                      return channel.buffer.data();
                                    }));
  return isInPlace;
}

} // namespace ds
