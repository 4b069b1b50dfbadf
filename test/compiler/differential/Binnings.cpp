#include "test/compiler/differential/Binnings.h"

#include "runtime/jit/Outputs.h"
#include "runtime/model/Scalars.h"
#include "runtime/reduce/Bins.h"
#include "runtime/reduce/Tables.h"
#include "test/compiler/differential/Compare.h"

#include <map>
#include <random>

namespace ds::test {
namespace {

using TermsByKey = std::map<int64_t, std::vector<Term>>;

TermsByKey binEach(const Reduction &reduction, const BinnedFields &binned,
                   const std::vector<Field> &fields, const Interpreted &kept) {
  const Bins bins(reduction);
  TermsByKey terms;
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
    Term &term = terms[base + slot].emplace_back(Term{weight, {0.0}});
    for (const std::vector<FieldComponent> &value : binned.values)
      for (const FieldComponent &component : value)
        term.values.push_back(read(component, 0.0));
  }
  return terms;
}

} // namespace

bool areSummedInOrder(Sums sums, std::span<const Term> terms, size_t value,
                      const Word *got) {
  std::vector<Word> expected(sums.words());
  for (const Term &term : terms)
    sums.add(expected.data(), term.values[value], term.weight);
  return std::equal(expected.begin(), expected.end(), got,
                    [](Word a, Word b) { return same(realIn(a), realIn(b)); });
}

RandomBinning::RandomBinning(uint64_t seed, ServiceProgram service,
                             const std::vector<Field> &stored)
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
}

std::string RandomBinning::compare(const Kernel &kernel,
                                   const KernelInput &input,
                                   const ParamSet &params,
                                   const Interpreted &kept,
                                   SumJudge areRight) const {
  Part part = describeOutput(kernel, 0, *input.block);
  part.params = params;
  for (size_t i = 0; std::byte *column : orThrow(allocateColumns(part)))
    std::memset(column, 0xA5, part.columnBytes(i++));
  if (auto fault = writeOutputs(kernel, input, {&part, 1})[0])
    return fault->message;
  const Reduction &reduction = program.reduction;
  Tables got = orThrow(Tables::read(reduction, part, 0, 0));
  TermsByKey expected = binEach(reduction, *got.partial.binned, fields, kept);
  const RowTable &table = got.tables[0];
  const RowLayout layout = Bins(reduction).layout(*got.partial.binned);
  bool areSame = expected.size() == table.size();
  for (size_t i = 0; i < table.size(); ++i) {
    const Word *row = table.row(i);
    areSame &= expected.contains(table.key(i));
    for (size_t k = 0; areSame && k < layout.size(); row += layout[k++].words())
      areSame = areRight(layout[k], expected[table.key(i)], k, row);
  }
  return areSame ? "" : "the rows differ, for " + reduction.spelling();
}

} // namespace ds::test
