#include "runtime/store/write/Retention.h"

#include "runtime/store/Restart.h"
#include "runtime/store/read/InputFile.h"
#include "runtime/store/write/Draft.h"

#include <algorithm>
#include <unistd.h>

namespace ds {
namespace {

bool isEmpty(const InputFile &file) {
  return std::ranges::all_of(file.fields, [](const InputField &field) {
    return field.patches.empty();
  });
}

/// A rank that put nothing makes a step that is complete, and no checkpoint.
bool canStandFor(const InputFile &newer, const InputFile &older) {
  return (!isEmpty(newer) || isEmpty(older)) &&
         std::ranges::all_of(older.fields, [&](const InputField &field) {
           const InputField *successor = newer.find(field.field.name);
           return successor && (!successor->hasHoles() || field.hasHoles());
         });
}

Path overlapMark(const OutputFolder &output, const std::string &run,
                 const std::string &service) {
  return output.runFolder(run) / "overlaps" / service;
}

bool sparesEarlierRuns(const OutputFolder &output, const std::string &run,
                       const std::string &service) {
  return !isRestart(output, run) &&
         access(overlapMark(output, run, service).c_str(), F_OK) == 0;
}

} // namespace

Status spareOverlappedSteps(const OutputFolder &output, const std::string &run,
                            const std::string &service, int64_t step) {
  if (isRestart(output, run) || sparesEarlierRuns(output, run, service))
    return {};
  for (int64_t other : output.steps(service))
    if (Expected<InputFile> file =
            other >= step ? InputFile::open(output.stepFile(service, other))
                          : Error{};
        file && file->complete && file->run != run)
      return makeFolders(overlapMark(output, run, service));
  return {};
}

Status retireOldSteps(const OutputFolder &output, const std::string &run,
                      const std::string &service, int64_t step,
                      uint32_t keepLast) {
  bool sparesEarlier = sparesEarlierRuns(output, run, service);
  std::vector<int64_t> steps = output.steps(service);
  std::vector<InputFile> kept;
  for (auto older = steps.rbegin(); older != steps.rend(); ++older) {
    Path path = output.stepFile(service, *older);
    Expected<InputFile> file = InputFile::open(path);
    if (!file || !file->complete ||
        (file->run != run && (*older > step || sparesEarlier ||
                              !isEarlierRun(output, file->run, run))))
      continue;
    if (std::ranges::count_if(kept, [&](const InputFile &newer) {
          return canStandFor(newer, *file);
        }) < keepLast)
      kept.push_back(std::move(*file));
    else if (unlink(path.c_str()) != 0 && errno != ENOENT)
      return systemError("delete", path);
    else if (std::error_code ignored; !file->parts.empty())
      std::filesystem::remove_all(partsFolder(path), ignored);
  }
  return {};
}

} // namespace ds
