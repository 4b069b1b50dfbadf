// The options that end a chain of operators in a reduction.
#pragma once

#include "runtime/config/Reductions.h"
#include "runtime/support/Text.h"

#include <CLI/CLI.hpp>

namespace ds {

class ReductionOptions {
public:
  void addTo(CLI::App &app) {
    for (const std::string &key : reductionKeys)
      app.add_option_function<std::string>(
             "--" + key,
             [this, key](const std::string &value) {
               bool isName = key == "track" &&
                             value.find_first_of("{'\"") == std::string::npos;
               lines +=
                   key + " = " + (isName ? "'" + value + "'" : value) + "\n";
             },
             "End the chain as this value of " + quote(key) +
                 " in ds.toml would")
          ->type_name("VALUE");
  }

  bool empty() const { return lines.empty(); }
  Expected<Reduction> parse() const { return parseReduction(lines); }

private:
  std::string lines;
};

} // namespace ds
