// Moves steps between their files and their service's series. Each is in one or
// both at any moment, so a kill loses none.
#pragma once

#include "runtime/store/series/GrowingFile.h"
#include "runtime/store/series/Series.h"

namespace ds {

/// Chooses steps by the run that wrote them.
using RunFilter = std::function<bool(const std::string &run)>;

class SeriesWriter {
public:
  SeriesWriter(OutputFolder output, std::string service, bool sync = true)
      : output(std::move(output)), service(std::move(service)), sync(sync) {}

  /// Whether the series has a later step. To put this one in costs a copy of
  /// the file, so it had best be gathered with all others of its kind.
  bool isLate(int64_t step);
  /// Moves these steps' files into the series, if they are complete and were
  /// written for one. Those that do not fit stay, and the first says why.
  Status gather(std::vector<int64_t> steps);
  /// Gives the wanted steps from `first` on their files again.
  Status scatter(int64_t first, const RunFilter &isWanted);

  uint64_t rowBytes() const { return file ? file->layout().rowBytes() : 0; }

private:
  Path path() const { return seriesFile(output, service); }
  FileDescriptor awaitTurn() const;
  Status refresh();
  Expected<std::optional<Bytes>> rowFor(int64_t step,
                                        SeriesLayout &layout) const;
  Status store(const SeriesLayout &layout, std::vector<Bytes> rows);
  /// Both lists are in order.
  Status rewrite(const SeriesLayout &layout, std::vector<Bytes> added,
                 const std::vector<int64_t> &dropped);
  Status writeStepFile(int64_t step, const std::vector<Item> &items) const;

  OutputFolder output;
  std::string service;
  bool sync;
  std::optional<GrowingFile> file;
};

/// Gathers what was late, or was left by a kill. Nothing else may be writing to
/// the folder.
Status gatherSeries(const OutputFolder &output, const std::string &service);
Status gatherAllSeries(const OutputFolder &output);
/// The steps that were written for a series, and are complete, but not in it.
std::vector<int64_t> straySteps(const OutputFolder &output,
                                const std::string &service,
                                const RunFilter &isWanted);

} // namespace ds
