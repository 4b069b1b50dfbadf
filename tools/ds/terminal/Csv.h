// Cells of CSV.
#pragma once

#include "runtime/model/Schema.h"

namespace ds {

/// Text that a spreadsheet takes for nothing else.
std::string csvCell(std::string text);
/// The shortest text that reads back as the same value.
void appendNumber(std::string &line, ScalarType type, ByteSpan values,
                  size_t index);

} // namespace ds
