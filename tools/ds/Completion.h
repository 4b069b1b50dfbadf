// Shell completion, from the same parser that reads the command line.
#pragma once

#include <CLI/CLI.hpp>

namespace ds {

/// What the last of `words`, which follow `ds`, could become.
std::vector<std::string> complete(const CLI::App &app,
                                  const std::vector<std::string> &words);

struct CompletionCommand {
  std::string shell;

  int run() const;
};

} // namespace ds
