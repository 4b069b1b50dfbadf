#include "bench/kernels/Results.h"

#include "runtime/journal/OutputFolder.h"
#include "runtime/model/Marshal.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <hdf5.h>

namespace ds::bench {
namespace {

/// Sums differ in their order, and so in their last digits.
constexpr double sumError = 1e-9;

class StepFile {
public:
  explicit StepFile(const Path &path)
      : path(path), file(H5Fopen(path.c_str(), H5F_ACC_RDONLY, H5P_DEFAULT)) {}
  ~StepFile() { H5Fclose(file); }

  void read(const std::string &name, void *to, size_t sizeBytes) const {
    hid_t dataset = H5Dopen2(file, name.c_str(), H5P_DEFAULT);
    hid_t type = H5Dget_type(dataset), space = H5Dget_space(dataset);
    if (dataset < 0 ||
        H5Sget_simple_extent_npoints(space) * H5Tget_size(type) != sizeBytes ||
        H5Dread(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, to) < 0)
      fail(name + " is missing or has the wrong size in " + path.native());
    H5Sclose(space);
    H5Tclose(type);
    H5Dclose(dataset);
  }

  template <class T>
  T ofOperator(const std::string &name) const {
    T value{};
    read("/ds/operators/" + name, &value, sizeof(value));
    return value;
  }

  Statistics statistics(const Case &workload) const {
    auto moment = [&](const char *name) {
      return ofOperator<double>(workload.moments + name);
    };
    Statistics read{
        .count = double(ofOperator<int64_t>(workload.moments + "/count")),
        .sum = moment("/sum"),
        .min = moment("/min"),
        .max = moment("/max")};
    read.squaredDeviations = moment("/variance") * read.count;
    std::ranges::copy(ofOperator<std::array<int64_t, HistogramBins>>(
                          workload.histogram + "/counts"),
                      read.histogram + 1);
    read.histogram[0] = ofOperator<int64_t>(workload.histogram + "/under");
    read.histogram[HistogramBins + 1] =
        ofOperator<int64_t>(workload.histogram + "/over");
    return read;
  }

private:
  Path path;
  hid_t file;
};

bool isNear(double a, double b, double relativeError) {
  return std::fabs(a - b) <= relativeError * std::fabs(b);
}

bool agree(const Statistics &a, const Statistics &b) {
  auto spread = [](const Statistics &s) {
    return s.squaredDeviations - s.deviations * s.deviations / s.count;
  };
  return a.count == b.count && a.min == b.min && a.max == b.max &&
         isNear(a.sum, b.sum, sumError) &&
         isNear(spread(a), spread(b), sumError) &&
         std::ranges::equal(a.histogram, b.histogram);
}

bool agree(const Column &column, const void *a, const void *b,
           size_t sizeBytes) {
  if (column.relativeError == 0)
    return std::memcmp(a, b, sizeBytes) == 0;
  size_t count = sizeBytes / sizeof(double);
  return std::ranges::equal(
      std::span(static_cast<const double *>(a), count),
      std::span(static_cast<const double *>(b), count),
      [&](double x, double y) { return isNear(x, y, column.relativeError); });
}

} // namespace

Results::Results(const Case &workload, const Input &input)
    : workload(workload), input(input), stored(workload.inputs),
      sketch(SketchBins) {
  stored.insert(stored.end(), workload.outputs.begin(), workload.outputs.end());
  checksums.resize(stored.size() * workload.services.size());
  for (const std::vector<std::byte> &array : input.arrays)
    in.push_back(array.data());
  for (size_t i = 0; i < checksums.size(); ++i) {
    // copyInput() puts an array of structs in the first column.
    size_t sizeBytes = std::max(input.count * columnAt(i).recordBytes(),
                                i < in.size() ? input.arrayBytes(i) : 0);
    // At one offset in their pages, the columns would share a set of the cache,
    // and
    // slow the plain loop several times over.
    size_t staggerBytes = (i + 1) % 16 * 7 * columnAlignment;
    std::byte *first =
        memory.emplace_back(staggerBytes + sizeBytes + 2 * columnAlignment)
            .data() +
        staggerBytes;
    out.push_back(reinterpret_cast<void *>(
        alignUp(reinterpret_cast<uintptr_t>(first), columnAlignment)));
  }
  work = {in.data(), input.count,
          input.gridSide ? double(input.gridSide) : workload.param, out.data(),
          sketch.data()};
}

const Column &Results::columnAt(size_t index) const {
  return stored[index % stored.size()];
}

size_t Results::keptBytes(size_t index) const {
  return work.kept[index / stored.size()] * columnAt(index).recordBytes();
}

size_t Results::keptBytes() const {
  size_t total = 0;
  for (size_t i = 0; i < out.size(); ++i)
    total += keptBytes(i);
  return total;
}

size_t Results::neededBytes() const {
  double kept = double(work.kept[0]) / double(input.count), total = 0;
  bool isSorted = workload.arrangement == Arrangement::CellOrder;
  // In sorted records, one coordinate can rule a whole run out.
  size_t tested = isSorted ? 1 : in.size() - workload.onlyCopied;
  for (size_t i = 0; i < in.size(); ++i) {
    double perLine = double(columnAlignment) / double(stored[i].recordBytes());
    total += double(input.arrayBytes(i)) *
             (i < tested ? 1 : 1 - std::pow(1 - kept, isSorted ? 1 : perLine));
  }
  return size_t(total);
}

void Results::runPlain() {
  workload.plain(&work);
  for (size_t i = 0; i < out.size(); ++i)
    checksums[i] = checksum({static_cast<std::byte *>(out[i]), keptBytes(i)});
}

void Results::run(Yardstick yardstick) { yardstick(work, checksums.data()); }

void Results::copyInput() {
  for (size_t i = 0; i < in.size(); ++i)
    std::memcpy(out[i], in[i], input.arrayBytes(i));
}

void Results::expectSameAs(const Results &plain) {
  if (!std::ranges::equal(work.kept, plain.work.kept) ||
      checksums != plain.checksums ||
      (!workload.moments.empty() &&
       !agree(work.statistics, plain.work.statistics)))
    fail("a yardstick differs from the plain loop");
  // So that the next cannot pass on these results.
  std::ranges::fill(checksums, 0);
  work.statistics = {};
}

void Results::expectStored(const std::string &folder, int step,
                           Results &plain) {
  for (size_t s = 0; s < workload.services.size(); ++s) {
    Path path = OutputFolder{folder}.stepFile(workload.services[s].name, step);
    StepFile file(path);
    if (!workload.settledParam.empty()) {
      work.param = file.ofOperator<double>(workload.settledParam);
      paramMoved = std::exchange(plain.work.param, work.param) != work.param;
      if (paramMoved)
        plain.runPlain();
    }
    for (size_t i = s * stored.size(); i < (s + 1) * stored.size(); ++i) {
      file.read(columnAt(i).name, out[i], plain.keptBytes(i));
      if (!agree(columnAt(i), out[i], plain.out[i], plain.keptBytes(i)))
        fail(columnAt(i).name + " is wrong in " + path.native());
    }
    if (!workload.moments.empty() &&
        !agree(file.statistics(workload), plain.work.statistics))
      fail("the features are wrong in " + path.native());
    // Or the system would write it to disk during a later step.
    std::filesystem::remove(path);
  }
}

} // namespace ds::bench
