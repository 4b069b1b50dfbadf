#include "runtime/store/series/SeriesWriter.h"

#include "runtime/store/write/Draft.h"
#include "runtime/support/Persist.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

namespace ds {
namespace {

/// So much is held in memory at once.
constexpr uint64_t gatheredBytes = 64 << 20, copiedBytes = 4 << 20;
constexpr const char *seriesDraftName = ".series.draft";

/// A quarter more keeps the file small, and copies each row about five times.
uint64_t capacityFor(uint64_t rows, uint64_t rowBytes) {
  constexpr uint64_t leastRoomBytes = 8 << 10;
  return rows + std::max(rows / 4, leastRoomBytes / rowBytes);
}

std::string runOf(const std::vector<Item> &items) {
  auto run = std::ranges::find(items, "ds/run", &Item::path);
  return run == items.end() ? "" : std::string(run->asAttribute().text());
}

bool isFinal(const InputFile &file) {
  return file.complete && !isPartialWindow(file.path);
}

} // namespace

/// Recovery may be at work beside a later run.
FileDescriptor SeriesWriter::awaitTurn() const {
  FileDescriptor folder(
      open((output.root / service).c_str(), O_RDONLY | O_CLOEXEC));
  (void)uninterrupted([&] { return flock(folder.get(), LOCK_EX); });
  return folder;
}

Status SeriesWriter::refresh() {
  if (file && file->isCurrent())
    return {};
  file.reset();
  if (access(path().c_str(), F_OK) != 0 && errno == ENOENT)
    return {};
  Expected<GrowingFile> opened = GrowingFile::open(path());
  if (!opened)
    return opened.error();
  file = std::move(*opened);
  return {};
}

bool SeriesWriter::isLate(int64_t step) {
  return refresh() && file && step <= file->lastStep();
}

Expected<std::optional<Bytes>>
SeriesWriter::rowFor(int64_t step, SeriesLayout &layout) const {
  Path stepFile = output.stepFile(service, step);
  if (!isForSeries(stepFile))
    return std::optional<Bytes>();
  Expected<InputFile> input = InputFile::open(stepFile);
  if (input && !isFinal(*input))
    return std::optional<Bytes>();
  auto items = input ? readItems(*input) : input.error();
  Expected<Bytes> row = items ? layout.makeRow(step, *items) : items.error();
  if (!row)
    return Error{"a step does not fit in " + quote(path().native()) +
                 ", and stays in a file of its own: " + row.error().message};
  return std::optional(std::move(*row));
}

Status SeriesWriter::gather(std::vector<int64_t> steps) {
  FileDescriptor turn = awaitTurn();
  unlink((output.root / service / seriesDraftName).c_str());
  std::ranges::sort(steps);
  Status allFit;
  for (auto next = steps.begin(); next != steps.end();) {
    if (Status opened = refresh(); !opened)
      return opened;
    SeriesLayout layout = file ? file->layout() : SeriesLayout();
    std::vector<Bytes> rows;
    std::vector<Path> moved;
    for (;
         next != steps.end() && rows.size() * layout.rowBytes() < gatheredBytes;
         ++next) {
      Expected<std::optional<Bytes>> row = rowFor(*next, layout);
      if (!row && allFit)
        allFit = row.error();
      if (row && *row) {
        rows.push_back(std::move(**row));
        moved.push_back(output.stepFile(service, *next));
      }
    }
    if (Status stored =
            rows.empty() ? Status() : store(layout, std::move(rows));
        !stored) {
      file.reset();
      return stored;
    }
    for (const Path &stepFile : moved)
      unlink(stepFile.c_str());
  }
  return allFit;
}

Status SeriesWriter::store(const SeriesLayout &layout,
                           std::vector<Bytes> rows) {
  if (file && rows.size() <= file->room() &&
      SeriesLayout::stepOf(rows.front()) > file->lastStep() &&
      layout.columns.size() == file->layout().columns.size() &&
      layout.forms.size() == file->layout().forms.size())
    return file->append(rows, sync);
  return rewrite(layout, std::move(rows), {});
}

Status SeriesWriter::rewrite(const SeriesLayout &layout,
                             std::vector<Bytes> added,
                             const std::vector<int64_t> &dropped) {
  uint64_t rows = (file ? file->rows() : 0) + added.size() - dropped.size();
  if (rows == 0) {
    file.reset();
    return unlink(path().c_str()) == 0 ? syncPath(output.root / service)
                                       : systemError("delete", path());
  }
  Path draft = output.root / service / seriesDraftName;
  Expected<GrowingFile> made =
      GrowingFile::create(draft, layout, capacityFor(rows, layout.rowBytes()));
  std::vector<Bytes> batch;
  auto flush = [&] { return made->append(std::exchange(batch, {}), false); };
  auto add = [&](Bytes row) {
    layout.widen(batch.emplace_back(std::move(row)));
    return batch.size() * batch.back().size() < copiedBytes ? Status()
                                                            : flush();
  };
  auto next = added.begin();
  auto addUpTo = [&](int64_t step) {
    Status done;
    while (done && next != added.end() && SeriesLayout::stepOf(*next) <= step)
      done = add(std::move(*next++));
    return done;
  };
  auto addOld = [&](Bytes row) {
    int64_t step = SeriesLayout::stepOf(row);
    Status done = addUpTo(step - 1);
    bool isReplaced =
        next != added.end() && SeriesLayout::stepOf(*next) == step;
    return !done || isReplaced || std::ranges::binary_search(dropped, step)
               ? done
               : add(std::move(row));
  };
  Status done = made ? Status() : made.error();
  if (done && file) {
    Expected<SeriesReader> old = SeriesReader::open(path());
    done = old ? old->forEachRow(addOld) : old.error();
  }
  if (done)
    done = addUpTo(INT64_MAX);
  if (done)
    done = flush();
  if (done)
    done = made->rename(path());
  if (done)
    file = std::move(*made);
  else
    unlink(draft.c_str());
  return done;
}

Status SeriesWriter::writeStepFile(int64_t step,
                                   const std::vector<Item> &items) const {
  Path stepFile = output.stepFile(service, step),
       draft = output.root / service / seriesDraftName;
  if (access(stepFile.c_str(), F_OK) == 0)
    return {};
  if (hdf5::Handle made(H5Fcreate(draft.c_str(), H5F_ACC_TRUNC,
                                  hdf5::timeless(H5P_FILE_CREATE),
                                  hdf5::checksummedAccess()));
      made.valid())
    writeItems(made, step, items);
  if (std::optional<std::string> failure = hdf5::takeFailure())
    return Error{"cannot write " + quote(stepFile.native()) + ": " + *failure};
  if (Status synced = syncPath(draft); !synced)
    return synced;
  return rename(draft.c_str(), stepFile.c_str()) == 0
             ? Status()
             : systemError("write", stepFile);
}

Status SeriesWriter::scatter(int64_t first, const RunFilter &isWanted) {
  if (access(path().c_str(), F_OK) != 0)
    return {};
  FileDescriptor turn = awaitTurn();
  Status done = refresh();
  std::vector<int64_t> moved;
  if (done && file) {
    Expected<SeriesReader> series = SeriesReader::open(path());
    auto move = [&](const Bytes &row) {
      std::vector<Item> items = series->layout().itemsOf(row);
      return isWanted(runOf(items))
                 ? writeStepFile(moved.emplace_back(SeriesLayout::stepOf(row)),
                                 items)
                 : Status();
    };
    done = series ? series->forEachRow(move, series->rowsBefore(first))
                  : series.error();
  }
  if (done && !moved.empty())
    done = syncPath(output.root / service);
  if (done && !moved.empty())
    done = rewrite(SeriesLayout(file->layout()), {}, moved);
  return done;
}

Status gatherSeries(const OutputFolder &output, const std::string &service) {
  std::vector<int64_t> steps = output.steps(service);
  // Any other service costs a look at one file.
  if (steps.empty() ||
      (access(seriesFile(output, service).c_str(), F_OK) != 0 &&
       !isForSeries(output.stepFile(service, steps.back()))))
    return {};
  return SeriesWriter(output, service).gather(std::move(steps));
}

Status gatherAllSeries(const OutputFolder &output) {
  Status all;
  for (const Path &folder : listFolder(output.root))
    if (Status done = gatherSeries(output, folder.filename()); all)
      all = done;
  return all;
}

std::vector<int64_t> straySteps(const OutputFolder &output,
                                const std::string &service,
                                const RunFilter &isWanted) {
  std::vector<int64_t> steps = output.steps(service);
  std::erase_if(steps, [&](int64_t step) {
    Path path = output.stepFile(service, step);
    Expected<InputFile> file =
        isForSeries(path) ? InputFile::open(path) : Error{};
    return !file || !isFinal(*file) || !isWanted(file->run);
  });
  return steps;
}

} // namespace ds
