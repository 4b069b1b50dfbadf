// The names of the codecs.
#pragma once

#include <string>
#include <vector>

namespace ds {

/// In the order of Compression, the lossy ones too.
std::vector<std::string> codecNames();

} // namespace ds
