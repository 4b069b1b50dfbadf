// The table that a kernel's `ds.scatter` adds to. It has a row for every bin if
// the block's records could fill most of them, or for every key up to the
// greatest so far while those are small. Otherwise a key gets its row when it
// first occurs.
#include "runtime/jit/Buffer.h"
#include "runtime/jit/PartialWriter.h"
#include "runtime/reduce/Bins.h"
#include "runtime/reduce/Tables.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <numeric>

namespace ds {
namespace {

/// So few rows are cheap to clear, however few records there are.
constexpr uint64_t fewRows = 4096;
/// Small keys may have rows that none uses, up to this size.
constexpr uint64_t smallTableBytes = 1 << 20;
/// A row's weight until a record is added: -0, which no sum of weights gives,
/// not even of those that cancel.
constexpr Word noWeight = std::bit_cast<Word>(-0.0);

/// Finds a key's row, by open addressing.
class KeyIndex {
public:
  /// The first `size` keys have their rows already.
  KeyIndex(int64_t *keys, Word *rows, size_t rowWords, uint64_t size,
           uint64_t capacity)
      : size(size), keys(keys), rows(rows), rowWords(rowWords),
        capacity(capacity) {}

  void locate(int64_t *wanted, int64_t count) {
    constexpr int64_t ahead = 8;
    hasFailed = hasFailed || !makeRoom(size + count);
    for (int64_t i = 0; i < count && !hasFailed; ++i) {
      if (i + ahead < count)
        __builtin_prefetch(&slots[home(wanted[i + ahead])]);
      Slot &slot = find(wanted[i]);
      if (slot.rowPlusOne == 0)
        add(slot, wanted[i]);
      wanted[i] = slot.rowPlusOne - 1;
    }
  }

  uint64_t size;
  bool hasFailed = false;

private:
  struct Slot {
    int64_t key, rowPlusOne;
  };

  uint64_t home(int64_t key) const {
    return uint64_t(key) * 0x9E3779B97F4A7C15 >> (64 - bits);
  }

  Slot &find(int64_t key) const {
    uint64_t at = home(key), mask = (uint64_t{1} << bits) - 1;
    while (slots[at].rowPlusOne != 0 && slots[at].key != key)
      at = (at + 1) & mask;
    return slots[at];
  }

  void add(Slot &slot, int64_t key) {
    hasFailed = size == capacity;
    if (hasFailed)
      return;
    std::fill_n(rows + size * rowWords, rowWords, 0);
    keys[size] = key;
    slot = {key, int64_t(++size)};
  }

  /// It stays at most half full.
  bool makeRoom(uint64_t wanted) {
    if (slots && 2 * wanted <= uint64_t{1} << bits)
      return true;
    bits = std::bit_width(std::max<uint64_t>(2 * wanted, 1));
    memory = Buffer();
    memory = Buffer(sizeof(Slot) << bits);
    slots = reinterpret_cast<Slot *>(memory.data());
    for (uint64_t row = 0; slots && row < size; ++row)
      find(keys[row]) = {keys[row], int64_t(row + 1)};
    return slots != nullptr;
  }

  int64_t *keys;
  Word *rows;
  const size_t rowWords;
  const uint64_t capacity;
  Buffer memory;
  Slot *slots = nullptr;
  int bits = 1;
};

class BinWriter final : public PartialWriter, abi::Table {
public:
  explicit BinWriter(const ReductionInput &input)
      : reduction(input.projection.reduction), bins(reduction),
        fields(*input.projection.binned), block(input.block),
        rowWords(wordsOf(bins.layout(fields))) {
    // Rounding at a tilted face may give a record a few more shares.
    uint64_t terms = input.mostKept * bins.sharesPerRecord() + abi::maxShares;
    isDense = !bins.keyAxis && uint64_t(bins.slots) <= terms + fewRows;
    uint64_t fitting = input.roomBytes / 4 / ((1 + rowWords) * sizeof(Word));
    mostRows = isDense ? bins.slots : std::min(terms, fitting + 1);
    hasRecords = input.mostKept > 0;
  }

  StepSchema columns() const override { return columnsFor(mostRows); }

  Status begin(const Part &part, ServiceCall &call) override {
    keys = columnOf<int64_t>(part, 0);
    rows = columnOf<Word>(part, 1);
    call.table = this;
    extendTo(isDense ? mostRows : 1);
    if (!isDense)
      locate = [](abi::Table *table, int64_t *wanted, int64_t count) {
        static_cast<BinWriter *>(table)->locateKeys(wanted, count);
      };
    Expected<BinBox> box = bins.place(fields, block.attributes, part.params);
    // A rank with no records need not know the periodic cell.
    if (!box)
      return hasRecords || block.ownedBytes() > 0 ? box.error() : Status();
    call.bins = numbersOf(bins, *box);
    partial = {fields, box->ranges()};
    return {};
  }

  Status finish(Part &part, const KernelInput &) override {
    if (index && index->hasFailed)
      return Error{"out of memory for the bins"};
    uint64_t count = index ? index->size : dropEmptyRows();
    if (bins.keyAxis && bins.slots > 1 &&
        std::any_of(keys, keys + count,
                    [](int64_t key) { return key <= Bins::overflowKey; }))
      return Error{"a value of " + quote(fields.axes[*bins.keyAxis].name()) +
                   " is too large to be binned along other axes too; it must "
                   "be within " +
                   std::to_string(-Bins::overflowKey / bins.slots) + " of 0"};
    static_cast<StepSchema &>(part) = columnsFor(count);
    part.partial = std::move(partial);
    return {};
  }

private:
  void extendTo(uint64_t count) {
    std::fill(rows + capacity * rowWords, rows + count * rowWords, 0);
    for (; capacity < int64_t(count); ++capacity)
      rows[capacity * rowWords] = noWeight;
  }

  void locateKeys(int64_t *wanted, int64_t count) {
    if (!index) {
      uint64_t bits =
          std::reduce(wanted, wanted + count, int64_t{0}, std::bit_or());
      if (bits <
          std::min(smallTableBytes / (rowWords * sizeof(Word)), mostRows))
        return extendTo(std::max<uint64_t>(bits + 1, capacity));
      index.emplace(keys, rows, rowWords, dropEmptyRows(), mostRows);
    }
    index->locate(wanted, count);
    capacity = std::max<int64_t>(int64_t(index->size), 1);
  }

  StepSchema columnsFor(uint64_t count) const {
    StepSchema schema;
    addKeyedColumns(schema, rowWords, count);
    return schema;
  }

  uint64_t dropEmptyRows() {
    uint64_t count = 0;
    for (int64_t key = 0; key < capacity; ++key) {
      const Word *row = rows + key * rowWords;
      if (*row == noWeight)
        continue;
      if (Word *to = rows + count * rowWords; to != row)
        std::copy_n(row, rowWords, to);
      keys[count++] = key;
    }
    return count;
  }

  const Reduction &reduction;
  const Bins bins;
  const BinnedFields &fields;
  const BlockInput &block;
  const size_t rowWords;
  uint64_t mostRows = 0;
  bool isDense = false, hasRecords = false;
  int64_t *keys = nullptr;
  std::optional<KeyIndex> index;
  Partial partial;
};

} // namespace

std::unique_ptr<PartialWriter>
PartialWriter::forBins(const ReductionInput &input) {
  return std::make_unique<BinWriter>(input);
}

} // namespace ds
