// Reads the [event.NAME] tables. Private to this folder.
#pragma once

#include "runtime/config/Config.h"
#include "runtime/config/Toml.h"

namespace ds {

/// Comes after the services have been read.
void readEvents(TomlReader &in, const toml::node &node, Config &config);

} // namespace ds
