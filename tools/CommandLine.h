// What the commands have in common.
#pragma once

#include "tools/ExitStatus.h"

#include <CLI/CLI.hpp>
#include <iostream>
#include <optional>

namespace ds {

/// Returns the exit status if there is nothing more to do.
inline std::optional<int> parseCommandLine(CLI::App &app, int argc,
                                           char **argv) {
  app.set_version_flag("--version", app.get_name() + " " DS_VERSION);
  try {
    app.parse(argc, argv);
    return std::nullopt;
  } catch (const CLI::Success &request) {
    return app.exit(request);
  } catch (const CLI::ParseError &mistake) {
    std::cerr << app.get_name() << ": error: " << mistake.what()
              << "\nRun with --help for more information.\n";
    return exitUsage;
  }
}

inline void addConfigOptions(CLI::App &app, std::string &config,
                             std::string &output) {
  app.add_option("-c,--config", config,
                 "The configuration, if not $DS_CONFIG or ./ds.toml")
      ->type_name("FILE");
  app.add_option("-o,--output", output,
                 "The output folder, if not the configuration's")
      ->type_name("OUT");
}

inline void addRestartFlag(CLI::App &app, bool &restart) {
  app.add_flag("--restart", restart,
               "Set aside earlier runs' steps, from this run's first on");
}

} // namespace ds
