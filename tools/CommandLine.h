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

/// `usage` is its names and then its value, as in "-o,--output FILE".
CLI::Option *addOption(CLI::App &app, const std::string &usage, auto &value,
                       const char *help) {
  size_t space = usage.find(' ');
  return app.add_option(usage.substr(0, space), value, help)
      ->type_name(usage.substr(space + 1));
}

inline void addConfigOption(CLI::App &app, std::string &config) {
  addOption(app, "-c,--config FILE", config,
            "The configuration, if not $DS_CONFIG or ./ds.toml");
}

inline void addConfigOptions(CLI::App &app, std::string &config,
                             std::string &output) {
  addConfigOption(app, config);
  addOption(app, "-o,--output OUT", output,
            "The output folder, if not the configuration's");
}

inline void addRestartFlag(CLI::App &app, bool &restart) {
  app.add_flag("--restart", restart,
               "Set aside earlier runs' steps, from this run's first on");
}

} // namespace ds
