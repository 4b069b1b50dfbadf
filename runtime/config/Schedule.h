// Reads the keys of [staging] that say when to pull. Private to this folder.
#pragma once

#include "runtime/config/Config.h"
#include "runtime/config/Toml.h"

namespace ds {

void readSchedule(TomlReader &in, const toml::table &table,
                  StagingConfig &staging);

} // namespace ds
