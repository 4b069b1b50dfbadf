// The commands of `ds` that show what a job is doing, or has done.
#pragma once

#include "tools/ds/Commands.h"

namespace ds {

struct StatusCommand {
  std::string output;
  bool json = false;

  int run() const;
};

struct TopCommand {
  std::string output;
  double seconds = 1;

  int run() const;
};

struct ReportCommand {
  std::string output, page;
  uint32_t samples = 400;

  int run() const;
};

} // namespace ds
