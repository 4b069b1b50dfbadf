#include "runtime/reduce/BinBox.h"

#include "runtime/model/Paths.h"
#include "runtime/model/PeriodicCell.h"
#include "runtime/support/Lists.h"
#include "runtime/support/Text.h"

namespace ds {
namespace {

/// A bound that is this near to the cell's, as a share of its length, is the
/// cell's as someone has typed it.
constexpr double typingTolerance = 1e-3;

/// What a key's name says that it is.
struct Coordinate {
  std::string vector;         ///< "position", of "ions/position/y".
  std::optional<size_t> axis; ///< 1, of the same.

  Coordinate(const FieldComponent &key, std::string_view group) {
    const Field &field = key.field;
    std::string_view leaf = leafOf(field.name), parent = parentOf(field.name);
    if (field.components > 1) {
      vector = leaf;
      if (key.index < 3)
        axis = key.index;
    } else if (leaf == "x" || leaf == "y" || leaf == "z") {
      vector = parent == group ? "x" : leafOf(parent);
      axis = leaf[0] - 'x';
    }
  }

  /// A velocity has no images.
  bool isMotion() const {
    return vector == "v" || vector == "vel" || vector.starts_with("velocit") ||
           vector.starts_with("moment");
  }
  bool isPosition() const {
    return axis && (vector == "x" || vector == "pos" || vector == "position" ||
                    vector == "positions");
  }
};

std::vector<Coordinate> coordinatesOf(std::span<const FieldComponent> position,
                                      std::string_view group) {
  return transformed(position, [&](const FieldComponent &key) {
    return Coordinate(key, group);
  });
}

/// Lays a box in the step's periodic cell.
class CellFitter {
public:
  CellFitter(const PeriodicCell &cell, std::vector<BinAxis> &axes,
             const std::vector<Coordinate> &coordinates)
      : cell(cell), axes(axes), coordinates(coordinates) {}

  /// The upright box from `cell_lo` to `cell_hi` has one image of every point,
  /// however the cell is tilted. Along an axis that has no images, it must
  /// reach as far as the cell leans.
  Status takeBounds() {
    for (size_t d = 0; d < axes.size(); ++d) {
      size_t own = cellAxis(d);
      BinAxis &axis = axes[d];
      axis.lo = cell.lo[own];
      axis.hi = cell.hi[own];
      if (axis.lo == axis.hi)
        return Error{"the periodic cell has no length along " +
                     std::string(1, "xyz"[own]) + ", so give 'lo' and 'hi'"};
      for (size_t later = own + 1; later < 3 && !cell.isPeriodic[own];
           ++later) {
        double lean = cell.edge(later)[own];
        (lean < 0 ? axis.lo : axis.hi) += lean;
      }
      // What leans out along y comes back by the y edge, which leans along x.
      bool wrapsY = cell.isPeriodic[1] &&
                    std::ranges::any_of(countTo(axes.size()), [&](size_t e) {
                      return cellAxis(e) == 1;
                    });
      if (own == 0 && !cell.isPeriodic[0] && wrapsY) {
        double lean = -cell.edge(1)[0] * cell.edge(2)[1] / cell.edge(1)[1];
        (lean < 0 ? axis.lo : axis.hi) += lean;
      }
    }
    return {};
  }

  bool isTheCell() const {
    return std::ranges::all_of(countTo(axes.size()), [&](size_t d) {
      return spans(d) && isNear(axes[d].lo, cell.lo[cellAxis(d)], d);
    });
  }

  /// With `isAllPosition`, the keys' names do not matter. Returns the axes
  /// that have images, in the order in which to wrap them.
  std::vector<size_t> giveImages(bool isAllPosition) {
    auto isPosition = [&](size_t d) {
      return isAllPosition || coordinates[d].isPosition();
    };
    std::vector<size_t> order;
    for (size_t d = 0; d < axes.size(); ++d) {
      if (!isPosition(d) || !cell.isPeriodic[cellAxis(d)])
        continue;
      order.push_back(d);
      for (size_t e = 0; e < axes.size(); ++e)
        axes[d].period[e] =
            isPosition(e) ? cell.edge(cellAxis(d))[cellAxis(e)] : 0;
      if (spans(d))
        axes[d].ends = BinAxis::Ends::Wrap;
    }
    std::ranges::sort(order, std::greater(),
                      [&](size_t d) { return cellAxis(d); });
    return order;
  }

private:
  size_t cellAxis(size_t d) const { return coordinates[d].axis.value_or(d); }
  double length(size_t d) const {
    return cell.hi[cellAxis(d)] - cell.lo[cellAxis(d)];
  }
  bool isNear(double a, double b, size_t d) const {
    return std::abs(a - b) <= typingTolerance * length(d);
  }
  bool spans(size_t d) const {
    return isNear(axes[d].hi - axes[d].lo, length(d), d);
  }

  const PeriodicCell &cell;
  std::vector<BinAxis> &axes;
  const std::vector<Coordinate> &coordinates;
};

Status fitToCell(const Attributes &attributes, std::string_view group,
                 const Mesh &mesh, bool isPeriodic,
                 const std::vector<Coordinate> &coordinates, BinBox &box) {
  bool hasBounds = !mesh.lo.empty();
  auto positions = std::ranges::count_if(coordinates, &Coordinate::isPosition);
  if (hasBounds && !mesh.followsCell)
    return {};
  Expected<std::optional<PeriodicCell>> cell =
      PeriodicCell::of(attributes, group);
  if (!cell)
    return hasBounds && positions == 0 ? Status() : cell.error();
  if (!*cell)
    return hasBounds ? Status()
                     : Error{std::string(PeriodicCell::lacking) +
                             ", so give 'lo' and 'hi'"};
  CellFitter fitter(**cell, box.axes, coordinates);
  if (!hasBounds) {
    if ((positions > 0 && positions < std::ssize(coordinates)) ||
        std::ranges::any_of(coordinates, &Coordinate::isMotion))
      return Error{"not all of " + quote(join(mesh.position)) +
                   " are positions, so give 'lo' and 'hi'"};
    if (Status taken = fitter.takeBounds(); !taken || !mesh.followsCell)
      return taken;
    for (BinAxis &axis : box.axes)
      axis.ends = BinAxis::Ends::Clamp;
  }
  bool isTheCell = !hasBounds || fitter.isTheCell();
  if (isTheCell || !isPeriodic)
    box.wrapOrder = fitter.giveImages(isTheCell && positions == 0);
  return {};
}

} // namespace

Expected<BinBox> BinBox::fit(const Mesh &mesh, bool isPeriodic,
                             std::span<const FieldComponent> position,
                             const std::string &group,
                             const Attributes &attributes) {
  size_t dims = mesh.cells.size();
  if (dims < 1 || dims > maxBinDims || mesh.lo.size() != mesh.hi.size() ||
      (!mesh.lo.empty() && mesh.lo.size() != dims))
    return Error{"'lo', 'hi' and 'cells' need one length, from 1 to " +
                 std::to_string(maxBinDims)};
  BinBox box;
  for (size_t d = 0; d < dims; ++d)
    box.axes.push_back({mesh.lo.empty() ? 0 : mesh.lo[d],
                        mesh.lo.empty() ? 1 : mesh.hi[d], mesh.cells[d]});
  if (!position.empty())
    if (Status fits = fitToCell(attributes, group, mesh, isPeriodic,
                                coordinatesOf(position, group), box);
        !fits)
      return fits.error();
  for (BinAxis &axis : box.axes) {
    if (axis.cells < 1 || !(axis.lo < axis.hi) ||
        !std::isfinite(axis.scale(axis.hi)))
      return Error{"each dimension needs a cell, and a finite 'lo' and 'hi' "
                   "with 'lo' the lower"};
    if (isPeriodic)
      axis.ends = BinAxis::Ends::Wrap;
  }
  return box;
}

/// Along each axis in turn, by whole periods, to the first image at or above
/// `lo`.
void BinBox::wrap(Positions &positions) const {
  for (size_t d : wrapOrder) {
    const BinAxis &axis = axes[d];
    double most = axis.greatestImage();
    for (size_t i = 0; i < positions[d].size(); ++i) {
      double &x = positions[d][i];
      if (axis.contains(x))
        continue;
      double periods = std::floor((x - axis.lo) / axis.period[d]);
      for (size_t e = 0; e < axes.size(); ++e)
        positions[e][i] -= periods * axis.period[e];
      x = std::clamp(x, axis.lo, most);
    }
  }
}

std::vector<BinRange> BinBox::ranges() const {
  return transformed(axes, [](const BinAxis &axis) {
    return BinRange{
        axis.lo, axis.hi, axis.cells, {axis.period.begin(), axis.period.end()}};
  });
}

Error tooFewComponents(const Mesh &mesh, size_t components) {
  return {"the position " + quote(join(mesh.position)) + " has " +
          plural(components, "component") + ", but 'cells' has " +
          std::to_string(mesh.cells.size())};
}

bool namesAnAxis(const FieldComponent &key) {
  return Coordinate(key, "").axis.has_value();
}

size_t cellAxisOf(std::span<const FieldComponent> position, size_t d) {
  return Coordinate(position[d], "").axis.value_or(d);
}

std::vector<std::string> nameAxes(std::span<const FieldComponent> position,
                                  const std::string &group) {
  std::vector<Coordinate> coordinates = coordinatesOf(position, group);
  bool isOneVector = std::ranges::all_of(coordinates, [&](const auto &each) {
    return each.axis && each.vector == coordinates[0].vector;
  });
  std::vector<std::string> names;
  for (size_t d = 0; d < position.size(); ++d) {
    std::string name = withoutBrackets(position[d].name());
    if (isOneVector)
      name = "xyz"[*coordinates[d].axis];
    else if (!group.empty())
      name.erase(0, group.size() + 1);
    std::ranges::replace_if(
        name, [](char c) { return c == '/' || c == ' '; }, '_');
    while (std::ranges::count(names, name) > 0)
      name += '_';
    names.push_back(name);
  }
  return names;
}

} // namespace ds
