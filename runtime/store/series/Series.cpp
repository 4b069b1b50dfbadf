#include "runtime/store/series/Series.h"

#include "runtime/store/series/SeriesReader.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <charconv>
#include <unistd.h>

namespace ds {
namespace {

bool isAbsent(const Path &path) {
  return access(path.c_str(), F_OK) != 0 && errno == ENOENT;
}

/// Its number, if it has no file and there is a series to look in.
std::optional<int64_t> stepToLookUp(const Path &stepFile) {
  std::string name = stepFile.filename();
  int64_t step = -1;
  std::from_chars(name.data() + name.find('-') + 1, name.data() + name.size(),
                  step);
  if (step < 0 || OutputFolder().stepFile("", step) != name ||
      !isAbsent(stepFile) || isAbsent(stepFile.parent_path() / seriesFileName))
    return std::nullopt;
  return step;
}

} // namespace

Expected<std::vector<int64_t>> stepsInSeries(const OutputFolder &output,
                                             const std::string &service) {
  Path path = seriesFile(output, service);
  if (access(path.c_str(), F_OK) != 0)
    return std::vector<int64_t>();
  Expected<SeriesReader> series = SeriesReader::open(path);
  return series ? series->steps() : series.error();
}

Expected<std::vector<int64_t>> listSteps(const OutputFolder &output,
                                         const std::string &service) {
  // In this order, since a file goes only once the series has its step.
  std::vector<int64_t> files = output.steps(service), all;
  Expected<std::vector<int64_t>> rows = stepsInSeries(output, service);
  if (!rows)
    return rows;
  std::ranges::set_union(files, *rows, std::back_inserter(all));
  return all;
}

std::vector<int64_t> storedSteps(const OutputFolder &output,
                                 const std::string &service) {
  Expected<std::vector<int64_t>> all = listSteps(output, service);
  return all ? std::move(*all) : output.steps(service);
}

bool isStepStored(const Path &stepFile) {
  if (access(stepFile.c_str(), F_OK) == 0)
    return true;
  std::optional<int64_t> step = stepToLookUp(stepFile);
  Expected<SeriesReader> series =
      step ? SeriesReader::open(stepFile.parent_path() / seriesFileName)
           : Error{};
  return series && series->stepAt(series->rowsBefore(*step)) == step;
}

bool isForSeries(const Path &stepFile) {
  Expected<hdf5::Handle> file = hdf5::openFile(stepFile);
  return file && hdf5::exists(*file, "/ds/service/store");
}

Path holderOf(const Path &stepFile) {
  return stepToLookUp(stepFile) ? stepFile.parent_path() / seriesFileName
                                : stepFile;
}

std::string describeStepAt(const Path &stepFile) {
  std::optional<int64_t> step = stepToLookUp(stepFile);
  return (step ? "step " + std::to_string(*step) + " of " : "") +
         quote(holderOf(stepFile).native());
}

Expected<hdf5::Handle> openStep(const Path &stepFile) {
  Expected<hdf5::Handle> file = hdf5::openFile(stepFile);
  std::optional<int64_t> step = file ? std::nullopt : stepToLookUp(stepFile);
  if (!step)
    return file;
  Path path = stepFile.parent_path() / seriesFileName;
  Expected<SeriesReader> series = SeriesReader::open(path);
  if (!series)
    return series.error();
  uint64_t place = series->rowsBefore(*step);
  if (series->stepAt(place) != step)
    return file;
  hdf5::Handle made = hdf5::makeFileInMemory();
  Status read = series->forEachRow(
      [&](const Bytes &row) {
        writeItems(made, *step, series->layout().itemsOf(row));
        return Status();
      },
      place, place + 1);
  if (!read)
    return read.error();
  if (std::optional<std::string> failure = hdf5::takeFailure())
    return hdf5::unreadable(path, *failure);
  return made;
}

} // namespace ds
