#include "runtime/pipeline/collective/CloudInCell.h"

namespace ds {
namespace {

constexpr size_t prefetchDistance = 8;

/// Makes any place that it is part of lie beyond the grid.
constexpr Straddle leftOut = {{2 * maxDepositCells, 2 * maxDepositCells}, 0};

Straddle locate(double x, const BinAxis &axis, uint64_t stride, bool isLinear) {
  double scaled = axis.place(x);
  bool isPeriodic = axis.ends == BinAxis::Ends::Wrap;
  if (std::isnan(scaled))
    return leftOut;
  if (!isLinear)
    return {{axis.cellAt(scaled) * stride}, 0};
  double pastCentre = scaled + 0.5; // That of the cell before the first.
  auto upper = int64_t(pastCentre), lower = upper - 1;
  double upperShare = pastCentre - double(upper);
  if (lower < 0)
    lower = isPeriodic ? axis.cells - 1 : 0;
  if (upper >= axis.cells)
    upper = isPeriodic ? 0 : axis.cells - 1;
  return {{lower * stride, upper * stride}, upperShare};
}

/// Only the shares that are inside the box.
Straddle locateWithin(double x, const BinAxis &axis, uint64_t stride) {
  double pastCentre = axis.scale(x) + 0.5;
  if (!(pastCentre >= 0 && pastCentre < double(axis.cells + 1)))
    return leftOut;
  auto upper = int64_t(pastCentre);
  return {{upper > 0 ? (upper - 1) * stride : leftOut.cells[0],
           upper < axis.cells ? upper * stride : leftOut.cells[1]},
          pastCentre - double(upper)};
}

/// The cells that a record reaches, and its share in each.
template <size_t Dims, size_t Sides>
struct CloudInCell {
  static constexpr size_t corners = Sides == 1 ? 1 : 1 << Dims;

  CloudInCell(const Straddles &along, size_t record) {
    for (size_t corner = 0; corner < corners; ++corner) {
      cells[corner] = 0;
      shares[corner] = 1;
      for (size_t d = 0; d < Dims; ++d) {
        const Straddle &own = along[d][record];
        size_t side = corner >> d & 1;
        cells[corner] += own.cells[side];
        shares[corner] *= side ? own.upperShare : 1 - own.upperShare;
      }
    }
  }

  uint64_t cells[corners];
  double shares[corners];
};

template <class CloudInCell>
void scatter(const Straddles &along, std::span<const std::vector<double>> terms,
             Stretch window, FixedSum *sums) {
  size_t count = terms[0].size(), width = terms.size();
  for (size_t i = 0; i < count; ++i) {
    for (uint64_t cell :
         CloudInCell(along, std::min(i + prefetchDistance, count - 1)).cells)
      if (cell - window.first < window.size())
        __builtin_prefetch(sums + (cell - window.first) * width, /*rw=*/1);
    CloudInCell cloud(along, i);
    for (size_t corner = 0; corner < CloudInCell::corners; ++corner)
      if (uint64_t cell = cloud.cells[corner] - window.first;
          cell < window.size() && cloud.shares[corner] > 0)
        for (size_t grid = 0; grid < width; ++grid)
          sums[cell * width + grid].add(terms[grid][i] * cloud.shares[corner]);
  }
}

template <size_t Sides>
constexpr std::array scatterIn = {scatter<CloudInCell<1, Sides>>,
                                  scatter<CloudInCell<2, Sides>>,
                                  scatter<CloudInCell<3, Sides>>};

} // namespace

Clouds::Clouds(const action::Deposit &deposit, BinBox mesh)
    : box(std::move(mesh)),
      isLinear(deposit.shape == action::Deposit::Shape::Linear) {
  for (size_t d : box.wrapOrder)
    if (const BinAxis &axis = box.axes[d];
        isLinear && axis.ends == BinAxis::Ends::Wrap &&
        std::ranges::count(axis.period, 0.0) + 1 < std::ssize(axis.period))
      shearedAxes |= 1U << d;
}

void Clouds::moveToImages(unsigned faces, BinBox::Positions &moved) const {
  for (size_t d : box.wrapOrder) {
    box.wrap(d, moved);
    const BinAxis &axis = box.axes[d];
    for (size_t i = 0; (faces >> d & 1) && i < moved[d].size(); ++i) {
      double sign = moved[d][i] - axis.lo < axis.hi - moved[d][i] ? 1 : -1;
      // By the box's own length, so that the two shares add up.
      for (size_t e = 0; e < box.axes.size(); ++e)
        moved[e][i] += sign * (e == d ? axis.hi - axis.lo : axis.period[e]);
    }
  }
}

void Clouds::place(const BinBox::Positions &at) {
  uint64_t stride = 1;
  for (size_t d = box.axes.size(); d-- > 0; stride *= box.axes[d].cells) {
    along[d].resize(at[d].size());
    bool isSheared = shearedAxes >> d & 1;
    std::ranges::transform(
        at[d], along[d].begin(), [&, axis = box.axes[d]](double x) {
          return isSheared ? locateWithin(x, axis, stride)
                           : locate(x, axis, stride, isLinear);
        });
  }
}

void Clouds::scatter(RecordReader &reader, Stretch records,
                     std::span<const std::vector<double>> terms, Stretch window,
                     FixedSum *sums) {
  const auto &loops = isLinear ? scatterIn<2> : scatterIn<1>;
  box.read(reader, records, positions);
  for (unsigned faces = 0; faces <= shearedAxes; ++faces) {
    if (faces & ~shearedAxes)
      continue;
    if (faces)
      moveToImages(faces, images = positions);
    place(faces ? images : positions);
    loops[box.axes.size() - 1](along, terms, window, sums);
  }
}

} // namespace ds
