#include "runtime/pipeline/Housekeeping.h"

#include "runtime/store/write/Draft.h"
#include "runtime/store/write/Retention.h"
#include "runtime/support/Warnings.h"

#include <nlohmann/json.hpp>
#include <unistd.h>

namespace ds {

void Housekeeper::warnUnless(const Status &done) {
  if (!done && !std::exchange(hasWarned, true))
    warn(done.error().message);
}

void Housekeeper::takeIn(const Stage &stage, const WorkResult &report) {
  for (const auto &[summary, entry, fields] : report.files) {
    if (graph.isStored(entry.service))
      warnUnless(index.append(entry, /*sync=*/false));
    if (stage.service.keepLast == 0)
      continue;
    int64_t &newest = newestSteps[entry.service];
    newest = std::max(newest, entry.step);
    warnUnless(retireOldSteps(folder.output, folder.run, entry.service, newest,
                              stage.service.keepLast));
  }
}

void Housekeeper::release(const StageStep &file) const {
  Path path = folder.output.stepFile(file.name, file.step);
  // A later run may have a file of this name.
  if (access(path.c_str(), F_OK) != 0)
    return;
  if (Expected<InputFile> opened = InputFile::open(path);
      !opened || opened->run != folder.run)
    return;
  unlink(markOf(file.name, file.step).c_str());
  unlink(path.c_str());
  removeUnusedParts(path);
}

void Housekeeper::mark(const StageInput &input, int64_t step) {
  Path path = markOf(input.folder, step);
  std::vector<std::string> owed = flow.owedOn({input.producer, step});
  if (owed.empty())
    unlink(path.c_str());
  else if (access(folder.output.stepFile(input.folder, step).c_str(), F_OK) ==
           0)
    warnUnless(writePrivateFile(path, toLine({{"format", ledgerFormatVersion},
                                              {"run", folder.run},
                                              {"owed", owed}}) +
                                          '\n'));
}

void Housekeeper::mark(const Stage &stage, int64_t step) {
  for (const StageInput &input : stage.inputs)
    mark(input, step);
}

void Housekeeper::updateMarks(const Stage &stage, int64_t step) {
  for (const StageInput &input : stage.inputs)
    if (access(markOf(input.folder, step).c_str(), F_OK) == 0)
      mark(input, step);
}

void Housekeeper::tidyUp() const {
  for (const std::string &name : graph.unstored)
    rmdir((folder.output.root / name).c_str());
  std::error_code ignored;
  std::filesystem::remove_all(folder.sandboxes(), ignored);
}

} // namespace ds
