// A stream and its services, as they are now.
#pragma once

#include "runtime/model/Service.h"

namespace ds {

struct LiveService {
  ServiceRef service;
  PlannedService planned; ///< With the params that the next output will use.
  bool isPaused = false;
};

struct LiveStream {
  std::string name;
  int32_t ranks = 0; ///< 0 until one opens it.
  uint32_t edition = 0;
  std::vector<LiveService> services;
};

} // namespace ds
