#include "runtime/support/Table.h"

#include <algorithm>

namespace ds {
namespace {

/// In characters, of UTF-8.
size_t widthOf(const std::string &text) {
  return std::ranges::count_if(text, [](char c) { return (c & 0xc0) != 0x80; });
}

} // namespace

void printTable(std::ostream &out, const std::vector<Row> &rows,
                size_t textColumns) {
  std::vector<size_t> widths(rows.front().size());
  for (const Row &row : rows)
    for (size_t i = 0; i < row.size(); ++i)
      widths[i] = std::max(widths[i], widthOf(row[i]));
  for (const Row &row : rows) {
    for (size_t i = 0; i < row.size(); ++i) {
      std::string padding(widths[i] - widthOf(row[i]), ' ');
      out << "  " << (i < textColumns ? row[i] + padding : padding + row[i]);
    }
    out << '\n';
  }
}

} // namespace ds
