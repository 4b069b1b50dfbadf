// Columns of text, for people.
#pragma once

#include <ostream>
#include <string>
#include <vector>

namespace ds {

using Row = std::vector<std::string>;

/// Indented by two. The first `textColumns` are set to the left, the rest
/// right.
void printTable(std::ostream &out, const std::vector<Row> &rows,
                size_t textColumns = 1);

} // namespace ds
