#include "runtime/tap/HeldCells.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace ds {
namespace {

void mergeRows(const RowLayout &layout, std::span<Word> to, const Word *later) {
  if ((layout[0].bits & ~(Sums::Weight | Sums::Total)) == 0) {
    for (size_t i = 0; i < to.size(); ++i)
      addTo(to[i], realIn(later[i]));
    return;
  }
  for (size_t i = 0, words = wordsOf(layout); i < to.size(); i += words)
    mergeRow(layout, &to[i], later + i);
}

} // namespace

uint64_t HeldCells::sizeBytes() const {
  return (rows.capacity() + totals.capacity()) * sizeof(Word) +
         missed.capacity() * sizeof(uint32_t);
}

void HeldCells::addToTotals(size_t first, std::span<const double> values,
                            std::once_flag &makesMissed) {
  bool hasMissed = false;
  constexpr size_t line = 8, valuesAhead = 256;
  double *__restrict to = &totals[first];
  const double *__restrict from = values.data();
  for (size_t i = 0; i < values.size(); i += line) {
    __builtin_prefetch(from + i + valuesAhead);
    __builtin_prefetch(to + i + valuesAhead);
    size_t count = std::min(line, values.size() - i);
    if (count == line) {
      bool lacksAny = false;
      for (size_t k = 0; k < line / 2; ++k)
        lacksAny |= std::isunordered(from[i + k], from[i + k + line / 2]);
      if (!lacksAny) {
        for (size_t k = i; k < i + line; ++k)
          to[k] += from[k];
        continue;
      }
    }
    for (size_t k = i; k < i + count; ++k) {
      if (!std::isnan(from[k])) {
        to[k] += from[k];
        continue;
      }
      if (!std::exchange(hasMissed, true))
        std::call_once(makesMissed, [&] { missed.resize(totals.size()); });
      ++missed[first + k];
    }
  }
}

Status HeldCells::moveFor(const DirectGrid *next) {
  if (!next || !next->device || (onDevice && !onDevice->isOn(*next->device)))
    return moveToHost();
  if (onDevice || outputs > 0 || !rows.empty())
    return {};
  if (Expected<DeviceRows> made = DeviceRows::allocate(*next))
    onDevice = std::move(*made);
  else
    next->device->warnOfCopies(next->rank, Device::Copied::WindowCells,
                               made.error().message);
  return {};
}

Status HeldCells::moveToHost() {
  if (!onDevice)
    return {};
  Expected<std::vector<Word>> copy = std::exchange(onDevice, {})->read();
  if (!copy)
    return copy.error();
  rows = std::move(*copy);
  return {};
}

Status HeldCells::add(DirectGrid &grid) {
  if (onDevice) {
    Expected<bool> isAdded = onDevice->add(grid);
    if (!isAdded)
      return isAdded.error();
    if (*isAdded)
      return {};
    if (Status moved = moveToHost(); !moved)
      return moved;
    if (Status fetched = grid.fetch(); !fetched)
      return fetched;
  }
  addOnHost(grid);
  return {};
}

Status HeldCells::copyTo(std::span<Word> to, const DirectGrid &last,
                         const std::shared_ptr<const void> &owner) {
  if (onDevice)
    return onDevice->copyTo(to, *last.device, owner);
  std::ranges::fill(to, 0);
  mergeInto(last.layout, to);
  return {};
}

void HeldCells::addOnHost(const DirectGrid &grid) {
  const Sums sums = grid.layout[0];
  size_t count = grid.values();
  if (sums.bits == (Sums::Weight | Sums::Total) && rows.empty() &&
      outputs < UINT32_MAX) {
    totals.resize(count);
    std::once_flag makesMissed;
    grid.read([&](size_t first, std::span<const double> values) {
      addToTotals(first, values, makesMissed);
    });
    ++outputs;
    return;
  }
  asRows();
  size_t words = sums.words();
  rows.resize(count * words);
  grid.read([&](size_t first, std::span<const double> values) {
    for (double value : values)
      sums.add(&rows[first++ * words], value, 1);
  });
}

void HeldCells::add(const RowLayout &layout, std::span<const Word> later) {
  if (asRows().empty())
    rows.assign(later.begin(), later.end());
  else
    mergeRows(layout, rows, later.data());
}

void HeldCells::mergeInto(const RowLayout &layout, std::span<Word> later) {
  for (size_t i = 0; i < totals.size(); ++i) {
    addTo(later[2 * i], countAt(i));
    addTo(later[2 * i + 1], totals[i]);
  }
  if (rows.empty())
    return;
  mergeRows(layout, rows, later.data());
  std::ranges::copy(rows, later.begin());
}

std::span<const Word> HeldCells::asRows() {
  if (outputs == 0)
    return rows;
  rows.reserve(2 * totals.size());
  for (size_t i = 0; i < totals.size(); ++i)
    for (double word : {countAt(i), totals[i]})
      rows.push_back(std::bit_cast<Word>(word));
  totals = std::vector<double>();
  missed = std::vector<uint32_t>();
  outputs = 0;
  return rows;
}

void HeldCells::clear() {
  rows.clear();
  totals.clear();
  missed.clear();
  onDevice.reset();
  outputs = 0;
}

} // namespace ds
