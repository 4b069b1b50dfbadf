#include "runtime/support/Table.h"

#include "runtime/support/Text.h"

#include <algorithm>

namespace ds {

void printTable(std::ostream &out, const std::vector<Row> &rows,
                size_t textColumns) {
  std::vector<size_t> widths(rows.front().size());
  for (const Row &row : rows)
    for (size_t i = 0; i < row.size(); ++i)
      widths[i] = std::max(widths[i], decodeUtf8(row[i]).size());
  for (const Row &row : rows) {
    for (size_t i = 0; i < row.size(); ++i) {
      std::string padding(widths[i] - decodeUtf8(row[i]).size(), ' ');
      out << "  " << (i < textColumns ? row[i] + padding : padding + row[i]);
    }
    out << '\n';
  }
}

} // namespace ds
