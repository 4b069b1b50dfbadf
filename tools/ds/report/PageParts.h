// The texts of the files in page/.
#pragma once

#include <string_view>

namespace ds::page {

extern const std::string_view html, style, script;

} // namespace ds::page
