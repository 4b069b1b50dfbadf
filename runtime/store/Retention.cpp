#include "runtime/store/Retention.h"

#include "runtime/store/InputFile.h"

#include <unistd.h>

namespace ds {

Status retireOldSteps(const OutputFolder &output, const std::string &service,
                      int64_t step, uint32_t keepLast) {
  std::vector<int64_t> steps = output.steps(service);
  uint32_t kept = 0;
  for (auto older = steps.rbegin(); older != steps.rend(); ++older) {
    if (*older > step)
      continue;
    Path path = output.stepFile(service, *older);
    if (Expected<InputFile> file = InputFile::open(path);
        !file || !file->complete)
      continue;
    if (++kept > keepLast && unlink(path.c_str()) != 0 && errno != ENOENT)
      return systemError("delete", path);
  }
  return {};
}

} // namespace ds
