#include "runtime/store/Retention.h"

#include "runtime/store/Draft.h"
#include "runtime/store/InputFile.h"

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

} // namespace

Status retireOldSteps(const OutputFolder &output, const std::string &service,
                      int64_t step, uint32_t keepLast) {
  std::vector<int64_t> steps = output.steps(service);
  std::vector<InputFile> kept;
  for (auto older = steps.rbegin(); older != steps.rend(); ++older) {
    Path path = output.stepFile(service, *older);
    Expected<InputFile> file = *older <= step ? InputFile::open(path) : Error{};
    if (!file || !file->complete)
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
