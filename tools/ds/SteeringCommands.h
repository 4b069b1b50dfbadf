// The commands of `ds` that change a running job.
#pragma once

#include "tools/ds/Commands.h"

namespace ds {

/// The options that say where and on what a service runs.
struct SettingOptions {
  std::optional<std::string> place, overhead, ranks, steps;
  std::optional<uint32_t> every, history;

  bool areGiven() const {
    return place || overhead || ranks || steps || every || history;
  }
  Status addTo(Reconfiguration &reconfiguration) const;
};

struct PushCommand {
  ServiceOptions service;
  SettingOptions settings;
  std::string output;
  bool paused = false, keepsAll = false;

  int run() const;
};

struct SetCommand {
  std::string output, service;
  std::vector<std::string> params, schedule;
  SettingOptions settings;

  int run();
};

/// `ds pause`, `resume`, `remove` and `rollback`.
struct ActionCommand {
  Reconfiguration reconfiguration;
  std::string output;

  int run() const;
};

struct SignalCommand {
  std::string output, event;

  int run() const;
};

} // namespace ds
