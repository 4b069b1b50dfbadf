#include "test/compiler/differential/Binnings.h"

#include "runtime/jit/Outputs.h"
#include "runtime/model/Scalars.h"
#include "runtime/reduce/Bins.h"
#include "runtime/reduce/Tables.h"

#include <map>
#include <random>

namespace ds::test {
namespace {

using RowsByKey = std::map<int64_t, std::vector<Word>>;

RowsByKey binEach(const Reduction &reduction, const BinnedFields &binned,
                  const std::vector<Field> &fields, const Interpreted &kept) {
  const Bins bins(reduction);
  const RowLayout layout = bins.layout(binned);
  RowsByKey rows;
  for (uint64_t record = 0; record < kept.kept; ++record) {
    auto read = [&]<class As>(const FieldComponent &key, As) {
      const Bytes &column =
          kept.columns[std::ranges::find(fields, key.field) - fields.begin()];
      return withType(key.field.type, [&]<class T>(T) {
        return As(
            +load<T>(column.data(), record * key.field.components + key.index));
      });
    };
    double weight = binned.weight ? read(*binned.weight, 0.0) : 1;
    if (weight == 0 || std::isnan(weight))
      continue;
    int64_t bin = 0, base = 0;
    bool isMissing = false, isOutside = false;
    for (size_t d = 0; d < binned.axes.size(); ++d) {
      const Binning::By &by = bins.binning->by[d];
      if (by.bins == 0) {
        base = read(binned.axes[d], int64_t{}) * bins.slots;
        continue;
      }
      double x = read(binned.axes[d], 0.0);
      BinAxis axis{std::get<double>(*by.lo), std::get<double>(*by.hi), by.bins};
      isMissing |= std::isnan(x);
      isOutside |= !axis.contains(x);
      bin = bin * by.bins + (isOutside ? 0 : axis.cellAt(axis.place(x)));
    }
    int64_t slot = bins.slots == 1 ? 0
                   : isMissing     ? int64_t{Bins::MissingSlot}
                   : isOutside     ? int64_t{Bins::OutsideSlot}
                                   : Bins::FirstBinSlot + bin;
    Word *row =
        rows.try_emplace(base + slot, wordsOf(layout)).first->second.data();
    addTo(*row++, weight);
    auto sums = layout.begin();
    for (const std::vector<FieldComponent> &value : binned.values)
      for (const FieldComponent &component : value) {
        (++sums)->add(row, read(component, 0.0), weight);
        row += sums->words();
      }
  }
  return rows;
}

/// Any NaN is as good as another.
bool areSameRows(RowsByKey expected, const RowTable &got) {
  auto isSame = [](Word a, Word b) {
    return a == b || (std::isnan(realIn(a)) && std::isnan(realIn(b)));
  };
  for (size_t i = 0; i < got.size(); ++i)
    if (auto own = expected.extract(got.key(i));
        !own ||
        !std::ranges::equal(own.mapped(), std::span(got.row(i), got.rowWords()),
                            isSame))
      return false;
  return expected.empty();
}

} // namespace

RandomBinning::RandomBinning(uint64_t seed, ServiceProgram service,
                             const std::vector<Field> &stored,
                             const Layout &layout, const Tuning &tuning)
    : program(std::move(service)), fields(stored) {
  std::mt19937_64 random(seed);
  auto anyKey = [&] {
    const Field &field = fields[random() % fields.size()];
    return FieldComponent{field, uint32_t(random() % field.components)};
  };
  Binning binning;
  size_t axes = 1 + random() % maxBinAxes;
  bool hasKeyAxis = false;
  for (size_t d = 0; d < axes; ++d) {
    FieldComponent key = anyKey();
    if (std::ranges::count(binning.by, key.name(), &Binning::By::key) > 0)
      continue;
    bool canBeKey =
        !isFloat(key.field.type) && (axes == 1 || sizeOf(key.field.type) < 8);
    double reach = std::array{1.0, 7.5, 300.0}[random() % 3];
    if (canBeKey && !std::exchange(hasKeyAxis, true))
      binning.by.push_back({key.name()});
    else
      binning.by.push_back(
          {key.name(), int64_t(1 + random() % 40), -reach, reach});
  }
  if (random() % 2)
    binning.weight = anyKey().name();
  for (size_t stat = 0; stat < statNames.size(); ++stat)
    if (random() % 2)
      binning.wanted.push_back({anyKey().field.name, Stat(stat)});
  program.reduction = {binning};
  for (const Target &target : {scalarTarget(), hostTarget()})
    kernels.push_back(build({{program}, layout, target, {}, {tuning}}));
}

std::string RandomBinning::compare(const Block &block, const ParamSet &params,
                                   const Interpreted &kept) const {
  BlockInput input = block.asInput();
  for (const auto &kernel : kernels) {
    Part part = describeOutput(*kernel, 0, input);
    part.params = params;
    for (size_t i = 0; std::byte *column : orThrow(allocateColumns(part)))
      std::memset(column, 0xA5, part.columnBytes(i++));
    if (auto fault = writeOutputs(
            *kernel, {.step = block.step, .rank = block.rank, .block = &input},
            {&part, 1})[0])
      return fault->message;
    Tables got = orThrow(Tables::read(reduction(), part, 0, 0));
    if (!areSameRows(binEach(reduction(), *got.partial.binned, fields, kept),
                     got.tables[0]))
      return "the rows differ, for " + reduction().spelling();
  }
  return "";
}

} // namespace ds::test
