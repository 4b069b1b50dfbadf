#include "runtime/model/PeriodicCell.h"

#include "runtime/support/Text.h"

#include <algorithm>
#include <cmath>

namespace ds {
namespace {

std::string stated(const Attribute &attribute) {
  return quote(attribute.name) + " is " + attribute.describeValue();
}

/// A cell of fewer dimensions has zeros for the rest.
Status readCellVector(const Attribute *given, PeriodicCell::Vector &to) {
  if (!given)
    return {};
  std::vector<double> values = given->numbers();
  if (values.empty() || values.size() > to.size() ||
      !std::ranges::all_of(values, [](double x) { return std::isfinite(x); }))
    return Error{"the attribute " + stated(*given) +
                 ", but a periodic cell needs up to 3 finite numbers there"};
  to = {};
  std::ranges::copy(values, to.begin());
  return {};
}

} // namespace

Expected<std::optional<PeriodicCell>>
PeriodicCell::of(const Attributes &attributes, std::string_view group) {
  auto find = [&](const char *name) {
    const Attribute *own = attributes.find(group, name);
    return own ? own : attributes.find(name);
  };
  const Attribute *lo = find("cell_lo"), *hi = find("cell_hi"),
                  *periods = find("cell"), *flags = find("cell_periodic");
  // So common a name may mean something else.
  if (periods && periods->numbers().size() != 3)
    periods = nullptr;
  if (!hi && !periods)
    return std::optional<PeriodicCell>();

  PeriodicCell cell;
  Vector period{}, wraps{};
  for (auto [given, to] : {std::pair{lo, &cell.lo},
                           {hi, &cell.hi},
                           {find("cell_tilt"), &cell.tilt},
                           {periods, &period},
                           {flags, &wraps}})
    if (Status read = readCellVector(given, *to); !read)
      return read.error();
  for (size_t d = 0; d < 3; ++d) {
    if (!hi)
      cell.hi[d] = cell.lo[d] + std::max(period[d], 0.0);
    cell.isPeriodic[d] = flags     ? wraps[d] != 0
                         : periods ? period[d] > 0
                                   : d < hi->count();
    double length = cell.hi[d] - cell.lo[d];
    if (length < 0 || (length == 0 && cell.isPeriodic[d]))
      return Error{"the periodic cell has no length along " +
                   std::string(1, "xyz"[d]) + ": " +
                   stated(hi ? *hi : *periods) +
                   (lo ? ", and " + stated(*lo) : "")};
    // One of them may have been a float.
    if (hi && period[d] > 0 && std::abs(period[d] - length) > 1e-5 * length)
      return Error{"the attribute " + stated(*periods) + ", but " +
                   stated(*hi) + (lo ? ", and " + stated(*lo) : "")};
  }
  return std::optional(cell);
}

bool PeriodicCell::isAttribute(std::string_view name) {
  return name == "cell_lo" || name == "cell_hi" || name == "cell_tilt" ||
         name == "cell_periodic";
}

Attributes PeriodicCell::asAttributes() const {
  return {Attribute::ofNumbers("cell_lo", lo),
          Attribute::ofNumbers("cell_hi", hi),
          Attribute::ofNumbers("cell_tilt", tilt),
          {"cell_periodic", ScalarType::U8,
           copyBytes(isPeriodic.data(), sizeof(isPeriodic))}};
}

PeriodicCell::Vector PeriodicCell::edge(size_t axis) const {
  const Vector edges[] = {{hi[0] - lo[0], 0, 0},
                          {tilt[0], hi[1] - lo[1], 0},
                          {tilt[1], tilt[2], hi[2] - lo[2]}};
  return edges[axis];
}

} // namespace ds
