#include "tools/ds/Commands.h"
#include "tools/ds/terminal/Doctor.h"

#include <iostream>

namespace ds {

int DoctorCommand::run() const {
  Expected<Config> loaded = loadConfig(config, output);
  if (!loaded)
    return fail(loaded.error());
  bool isWell = examineHost(*loaded, std::cout);
  if (!output.empty())
    isWell &= examineJob(*loaded, std::cout);
  return isWell ? 0 : exitFailure;
}

} // namespace ds
