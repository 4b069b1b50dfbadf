#include "runtime/jit/device/Agreement.h"

#include "runtime/jit/device/DeviceRows.h"
#include "runtime/model/Scalars.h"
#include "runtime/support/Lists.h"
#include "runtime/support/Text.h"

#include <algorithm>

namespace ds {
namespace {

bool isSameNumber(double a, double b) {
  return bitsOf(a) == bitsOf(b) || (std::isnan(a) && std::isnan(b));
}

bool isSameFeature(const Feature &a, const Feature &b) {
  return std::ranges::all_of(statisticNames(a),
                             [&](std::string_view name) {
                               return std::ranges::equal(
                                   statisticValues(a, name),
                                   statisticValues(b, name), isSameNumber);
                             }) &&
         std::ranges::equal(a.elements, b.elements, [](auto &x, auto &y) {
           return x.keys == y.keys &&
                  std::ranges::equal(x.weights, y.weights, isSameNumber);
         });
}

bool isSameColumn(ScalarType type, const std::byte *a, const std::byte *b,
                  uint64_t sizeBytes) {
  if (!isFloat(type))
    return std::equal(a, a + sizeBytes, b);
  return withType(type, [&]<class T>(T) {
    for (size_t i = 0; i < sizeBytes / sizeof(T); ++i)
      if (!isSameNumber(double(load<T>(a, i)), double(load<T>(b, i))))
        return false;
    return true;
  });
}

/// Far more than rounding gives, and far less than one term.
bool areCloseSums(Sums sums, const Word *a, const Word *b,
                  const double *largest, uint64_t terms) {
  auto isClose = [&](double x, double y, double term, double more = 0) {
    double most = double(terms) * term;
    return isSameNumber(x, y) || !std::isfinite(most) ||
           std::abs(x - y) <= 0x1p-38 * most + more;
  };
  for (Sums::Bit bit : {Sums::Weight, Sums::Total})
    if (size_t at = sums.at(bit);
        sums.has(bit) && !isClose(realIn(a[at]), realIn(b[at]), largest[at]))
      return false;
  for (Sums::Bit bit : {Sums::Least, Sums::Most})
    if (sums.has(bit) && a[sums.at(bit)] != b[sums.at(bit)])
      return false;
  if (!sums.has(Sums::Spread))
    return true;
  // The two have different origins. Weights that cancel leave no digit sure.
  double weight = std::abs(realIn(a[0])), doubt = 1 + largest[0] / weight;
  double x = sums.valueOf(Stat::Variance, a),
         y = sums.valueOf(Stat::Variance, b);
  return !std::isfinite(x) || !std::isfinite(y) ||
         isClose(x, y,
                 largest[sums.at(Sums::Spread) + 2] / weight * doubt * doubt,
                 1e-6 * x);
}

bool isSameRow(std::span<const Word> a, const Word *b,
               const DeviceRun::Rounding *rounding) {
  if (!rounding)
    return std::equal(a.begin(), a.end(), b, isSameWord);
  size_t at = 0;
  return std::ranges::all_of(rounding->layout, [&](Sums sums) {
    size_t first = std::exchange(at, at + sums.words());
    return areCloseSums(sums, &a[first], b + first,
                        &rounding->largestTerms[first], rounding->terms);
  });
}

/// The rows of a column, by their keys if those come before it.
std::vector<std::pair<int64_t, const Word *>> listRows(const Part &part,
                                                       size_t column) {
  const auto *first = reinterpret_cast<const Word *>(part.columns[column]);
  bool hasKeys = !part.setOf(column).isGrid();
  auto rows =
      transformed(countTo(part.setOf(column).ownedCells()), [&](uint64_t i) {
        return std::pair(hasKeys ? load<int64_t>(part.columns[column - 1], i)
                                 : 0,
                         first + i * part.fields[column].components);
      });
  std::ranges::sort(rows);
  return rows;
}

bool isSameTable(const Part &ofHost, const Part &ofDevice, size_t column,
                 const DeviceRun &run) {
  auto noted = run.roundings.find(ofDevice.columns[column]);
  return std::ranges::equal(
      listRows(ofHost, column), listRows(ofDevice, column),
      [&](auto a, auto b) {
        return a.first == b.first &&
               isSameRow({a.second, ofHost.fields[column].components}, b.second,
                         noted == run.roundings.end() ? nullptr
                                                      : &noted->second);
      });
}

} // namespace

bool isSameWord(Word a, Word b) { return isSameNumber(realIn(a), realIn(b)); }

std::string findDifference(const DirectGrid &ofHost, const DirectGrid &ofDevice,
                           DeviceRun &run) {
  bool isSame = ofDevice.device
                    ? DeviceRows::agrees(run, ofDevice, ofHost.readAll())
                    : !ofDevice.isMade() ||
                          std::ranges::equal(ofHost.readAll(),
                                             ofDevice.readAll(), isSameNumber);
  return isSame ? "" : "the sums of its window";
}

std::string findDifference(const Part &ofHost, const Part &ofDevice,
                           const DeviceRun &run) {
  if (ofHost.records() != ofDevice.records())
    return "the number of records kept";
  for (size_t i = 0; i < ofHost.features.size(); ++i)
    if (!isSameFeature(ofHost.features[i], ofDevice.features[i]))
      return "the feature " + quote(ofHost.features[i].name);
  bool hasTables = !ofHost.partial->isEmpty();
  for (size_t i = 0; i < ofHost.fields.size(); ++i) {
    const Field &field = ofHost.fields[i];
    bool areKeys = field.type == ScalarType::I64;
    if (ofHost.setOf(i) != ofDevice.setOf(i) ||
        !(hasTables ? areKeys || isSameTable(ofHost, ofDevice, i, run)
                    : isSameColumn(field.type, ofHost.columns[i],
                                   ofDevice.columns[i], ofHost.columnBytes(i))))
      return hasTables ? "its sums" : "the field " + quote(field.name);
  }
  return "";
}

} // namespace ds
