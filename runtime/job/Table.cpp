#include "runtime/job/Table.h"

#include <algorithm>
#include <iomanip>

namespace ds {

void printTable(std::ostream &out, const std::vector<Row> &rows,
                size_t textColumns) {
  std::vector<size_t> widths(rows.front().size());
  for (const Row &row : rows)
    for (size_t i = 0; i < row.size(); ++i)
      widths[i] = std::max(widths[i], row[i].size());
  for (const Row &row : rows) {
    for (size_t i = 0; i < row.size(); ++i)
      out << "  " << (i < textColumns ? std::left : std::right)
          << std::setw(static_cast<int>(widths[i])) << row[i];
    out << '\n';
  }
}

} // namespace ds
