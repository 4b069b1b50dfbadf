#include "runtime/jit/device/DeviceBins.h"

#include "runtime/support/Lists.h"

#include <algorithm>

namespace ds {

static std::vector<int8_t> rolesOf(const RowLayout &layout) {
  std::vector<int8_t> roles;
  for (Sums sums : layout) {
    size_t first = roles.size();
    roles.resize(first + sums.at(Sums::Least), abi::device::Summed);
    roles.resize(first + sums.words(), abi::device::Ranked);
    if (sums.has(Sums::Spread))
      roles[first + sums.at(Sums::Spread)] = int8_t(sums.at(Sums::Spread));
  }
  return roles;
}

double largestOf(abi::device::Magnitudes magnitudes) {
  return realIn(uint64_t(magnitudes.greatest) << 32 | UINT32_MAX);
}

DeviceBins::DeviceBins(DeviceRun &run, const DeviceSink &sink,
                       abi::Table *table, uint64_t records, int64_t firstColumn)
    : run(run), table(sink.shares > 0 ? table : nullptr),
      layout{{Sums::Weight}}, terms(records * sink.shares) {
  if (!this->table)
    return;
  for (uint8_t bits : sink.sums)
    layout.push_back({bits});
  if (terms > abi::device::mostTerms)
    run.decline({"its bins have over 2^31 terms"});
  placed = {.capacity =
                table->locate ? run.program->bins.hashedRows : table->capacity,
            .isHashed = table->locate != nullptr,
            .rowWords = int64_t(wordsOf(layout)),
            .roles = run.putAll(rolesOf(layout)),
            .firstColumn = firstColumn};
  placed.keys = run.allocateZeros<uint64_t>(rows());
  placed.slots = run.allocateZeros<uint64_t>(
      rows() * placed.rowWords *
      (abi::device::FirstLimb + run.program->bins.limbs));
  placed.results = run.allocate<uint64_t>(rows() * (1 + placed.rowWords));
}

bool DeviceBins::hasSpread() const {
  return std::ranges::any_of(layout,
                             [](Sums sums) { return sums.has(Sums::Spread); });
}

void DeviceBins::collect(uint64_t count,
                         std::span<const abi::device::Magnitudes> seen) {
  if (!table)
    return;
  if (count > std::min(rows(), terms))
    return run.fail({"it has filled more bins than there are"});
  uint64_t words = placed.rowWords;
  std::vector<uint64_t> results = run.get(placed.results, count * (1 + words));
  // By key, so that the table does not depend on the order of the threads.
  auto keyAt = [&](uint64_t i) { return int64_t(results[i * (1 + words)]); };
  std::vector<uint64_t> order = countTo(count);
  if (table->locate)
    std::ranges::sort(order, {}, keyAt);
  std::vector<int64_t> places = transformed(order, keyAt);
  if (table->locate)
    table->locate(table, places.data(), std::ssize(places));
  for (uint64_t i = 0; i < count; ++i)
    if (uint64_t(places[i]) < uint64_t(table->capacity))
      std::copy_n(&results[order[i] * (1 + words) + 1], words,
                  table->rows + places[i] * words);
  run.roundings[table->rows] = {
      layout, terms, transformed(countTo(words), [&](uint64_t word) {
        return largestOf(seen[(placed.firstColumn + word) % seen.size()]);
      })};
}

} // namespace ds
