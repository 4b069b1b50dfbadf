#include "runtime/model/CellReader.h"

#include <algorithm>
#include <cstring>

namespace ds {
namespace {

constexpr uint64_t lineBytes = 64;
constexpr uint64_t rowAheadBytes = 4096;
constexpr uint64_t longRowBytes = 512;

/// The global coordinates that a view takes along one axis, before its shift.
CutAxis takenOf(const Axis &axis, const View &view, size_t d) {
  if (view.withGhosts)
    return {axis.offset - axis.ghostLo, 1, axis.inMemory()};
  if (view.cut.empty())
    return {axis.offset, 1, axis.count};
  const CutAxis &cut = view.cut[d];
  Axis part = cut.within(axis);
  return {cut.start + part.offset * cut.step, cut.step, part.count};
}

uint64_t cellsTaken(const Patch &patch, const View &view) {
  uint64_t cells = 1;
  for (size_t d = 0; d < patch.size(); ++d)
    cells *= takenOf(patch[d], view, d).count;
  return cells;
}

/// A constant size turns the memcpy into a load and a store.
template <size_t Size>
void gather(std::byte *to, const std::byte *from, uint64_t count,
            uint64_t strideBytes, uint64_t sizeBytes = Size) {
  for (uint64_t i = 0; i < count; ++i)
    std::memcpy(to + i * sizeBytes, from + i * strideBytes,
                Size ? Size : sizeBytes);
}

void copyElements(std::byte *to, const std::byte *from, uint64_t count,
                  uint64_t strideBytes, uint64_t sizeBytes) {
  if (strideBytes == sizeBytes) {
    for (uint64_t at = 0; at < count * sizeBytes; at += lineBytes)
      __builtin_prefetch(from + rowAheadBytes + at);
    std::memcpy(to, from, count * sizeBytes);
  } else if (sizeBytes == 8) {
    gather<8>(to, from, count, strideBytes);
  } else if (sizeBytes == 4) {
    gather<4>(to, from, count, strideBytes);
  } else {
    gather<0>(to, from, count, strideBytes, sizeBytes);
  }
}

} // namespace

FieldInput FieldInput::packed(const std::byte *column, const Field &field,
                              const Domain &set) {
  FieldInput input{field.recordBytes()};
  for (const Patch &patch : set.patches)
    input.patches.push_back(std::exchange(
        column, column + cellsInMemory(patch) * field.recordBytes()));
  return input;
}

CellReader::CellReader(const Field &field, const Domain &set,
                       const FieldInput &input, View view)
    : set(set), input(input), elementBytes(field.recordBytes()),
      strideBytes(input.strideBytes), view(std::move(view)) {
  for (const Patch &patch : set.patches)
    remaining += cellsTaken(patch, this->view);
}

void CellReader::enterPatch() {
  const Strides *given =
      view.strides.empty() ? nullptr : &view.strides[nextPatch];
  const Patch &patch = set.patches[nextPatch++];
  leftInPatch = cellsTaken(patch, view);
  origin = given ? given->first : 0;
  lines.clear();
  int64_t packed = 1;
  for (size_t d = patch.size(); d-- > 0; packed *= patch[d].inMemory()) {
    const Axis &axis = patch[d];
    int64_t pitch = given ? given->pitches[d] : packed;
    CutAxis taken = takenOf(axis, view, d);
    Line line{taken.start + (view.shift.empty() ? 0 : view.shift[d]) -
                  (axis.offset - axis.ghostLo),
              taken.step, taken.count, axis.inMemory(), pitch};
    bool isPlain = line.step == 1 && line.first >= 0 &&
                   line.first + line.count <= line.limit;
    Line *inner = lines.empty() ? nullptr : &lines.back();
    if (line.count == 1) {
      origin += std::clamp<int64_t>(line.first, 0, line.limit - 1) * pitch;
    } else if (isPlain && inner && inner->first == 0 && inner->step == 1 &&
               inner->count == inner->limit &&
               inner->limit * inner->pitch == pitch) {
      // Its rows follow one another with no gap, and so are one long row.
      *inner = {line.first * inner->limit, 1, line.count * inner->limit,
                line.limit * inner->limit, inner->pitch};
    } else {
      lines.push_back(line);
    }
  }
  if (lines.empty())
    lines.emplace_back();
}

std::vector<CellReader::Walk> CellReader::walks() const {
  std::vector<Walk> all;
  CellReader own = *this;
  for (size_t patch = 0; patch < set.patches.size(); ++patch) {
    own.enterPatch();
    if (own.leftInPatch > 0)
      all.push_back({input.pager ? input.pager->residenceOf(patch)
                                 : Residence{nullptr, input.patches[patch]},
                     strideBytes, elementBytes, own.leftInPatch, own.origin,
                     own.lines});
  }
  return all;
}

CellReader::Run CellReader::nextRun(uint64_t most) {
  while (leftInPatch == 0)
    enterPatch();
  Run run{origin};
  for (const Line &line : lines)
    run.element +=
        line.pitch * std::clamp<int64_t>(line.first + line.done * line.step, 0,
                                         line.limit - 1);
  const Line &row = lines.front();
  int64_t place = row.first + row.done * row.step;
  int64_t count = std::min(int64_t(most), row.count - row.done);
  if (place < 0) {
    count = std::min(count, (-place - 1) / row.step + 1);
  } else if (place < row.limit) {
    run.step = row.step * row.pitch;
    if (place + (count - 1) * row.step >= row.limit)
      count = (row.limit - 1 - place) / row.step + 1;
  }
  run.count = count;
  leftInPatch -= count;
  remaining -= count;
  for (Line &line : lines) {
    line.done += std::exchange(count, 1);
    if (line.done < line.count)
      break;
    line.done = 0;
  }
  return run;
}

void CellReader::copy(Run run, std::byte *to) const {
  size_t patch = nextPatch - 1;
  if (!input.pager)
    return copyElements(to, input.patches[patch] + run.element * strideBytes,
                        run.count, run.step * strideBytes, elementBytes);
  while (run.count > 0) {
    ByteSpan page = input.pager->at(patch, run.element);
    uint64_t count = run.count;
    if (run.step > 0)
      count = std::min(count, (page.size() / elementBytes - 1) / run.step + 1);
    copyElements(to, page.data(), count, run.step * elementBytes, elementBytes);
    to += count * elementBytes;
    run = {run.element + count * run.step, run.step, run.count - count};
  }
}

const std::byte *CellReader::inPlace(Run run) const {
  if (input.pager || run.step * strideBytes != elementBytes)
    return nullptr;
  return input.patches[nextPatch - 1] + run.element * strideBytes;
}

const std::byte *CellReader::next(uint64_t count, std::byte *buffer) {
  for (uint64_t done = 0; done < count;) {
    Run run = nextRun(count - done);
    if (run.count == count && inPlace(run))
      return inPlace(run);
    copy(run, buffer + done * elementBytes);
    done += run.count;
  }
  return buffer;
}

ByteSpan CellReader::nextPiece(uint64_t most, std::byte *buffer) {
  most = std::min(most, remaining);
  Run run = nextRun(most);
  if (run.count * elementBytes >= longRowBytes && inPlace(run))
    return {inPlace(run), run.count * elementBytes};
  copy(run, buffer);
  for (uint64_t done = run.count; done < most; done += run.count) {
    run = nextRun(most - done);
    copy(run, buffer + done * elementBytes);
    if (run.count * elementBytes >= longRowBytes)
      most = done + run.count;
  }
  return {buffer, most * elementBytes};
}

void CellReader::skip(uint64_t count) {
  while (count > 0)
    count -= nextRun(count).count;
}

Status CellReader::forEachPiece(const PieceVisitor &visit) {
  // A piece stays in the second-level cache.
  uint64_t most =
      std::min(std::max<uint64_t>((256 << 10) / elementBytes, 1), remaining);
  auto buffer =
      std::make_unique_for_overwrite<std::byte[]>(most * elementBytes);
  while (uint64_t count = std::min(most, remaining))
    if (Status seen = visit({next(count, buffer.get()), count * elementBytes});
        !seen)
      return seen;
  return {};
}

Status checkReach(const Domain &domain, const View &view) {
  for (const Patch &patch : domain.patches) {
    if (cellsTaken(patch, view) == 0)
      continue;
    if (domain.ghosts == Ghosts::Dropped &&
        std::ranges::any_of(view.shift, std::identity()))
      return Error{"needs the ghost cells that the application put, and they "
                   "were not kept. A service that stores its stream whole "
                   "keeps them with `ghosts = true`; `ds apply "
                   "--ignore-ghosts` does without them"};
    for (size_t d = 0; d < view.shift.size(); ++d) {
      const Axis &axis = patch[d];
      CutAxis taken = takenOf(axis, view, d);
      auto reached = [&](int64_t n) {
        return std::clamp<int64_t>(taken.start + n * taken.step + view.shift[d],
                                   0, domain.shape[d] - 1);
      };
      bool lacksLow = reached(0) < axis.offset - axis.ghostLo;
      if (lacksLow || reached(taken.count - 1) >= axis.end() + axis.ghostHi)
        return Error{"is on another patch, and the patch " + describe(patch) +
                     " has a ghost width of " +
                     std::to_string(lacksLow ? axis.ghostLo : axis.ghostHi) +
                     (lacksLow ? " below" : " above") + " it in dimension " +
                     std::to_string(d)};
    }
  }
  return {};
}

} // namespace ds
