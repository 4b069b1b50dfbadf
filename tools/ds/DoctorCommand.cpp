#include "tools/ds/Commands.h"
#include "tools/ds/terminal/Doctor.h"

#include <iostream>

namespace ds {
namespace {

struct DoctorCommand {
  std::string config, output;

  void addOptions(CLI::App &app) {
    app.add_option("OUT", output,
                   "A running job's output folder, to try its stagers too");
    addConfigOption(app, config);
  }

  int run() const {
    Expected<Config> loaded = loadConfig(config, output);
    if (!loaded)
      return fail(loaded.error());
    bool isWell = examineHost(*loaded, std::cout);
    isWell &= examineResources(*loaded, std::cout);
    if (!output.empty())
      isWell &= examineJob(*loaded, std::cout);
    return isWell ? 0 : exitFailure;
  }
};

} // namespace

void addDoctorCommand(Commands &commands) {
  commands.add(DoctorCommand(), "doctor",
               "Try this host, and the way to a stager",
               {"ds doctor", "srun -N 1 ds doctor out"});
}

} // namespace ds
