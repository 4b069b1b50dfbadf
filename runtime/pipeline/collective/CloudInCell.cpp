#include "runtime/pipeline/collective/CloudInCell.h"

namespace ds {
namespace {

constexpr size_t prefetchDistance = 8;

/// Makes any place that it is part of lie beyond the grid.
constexpr Straddle leftOut = {{2 * maxDepositCells, 2 * maxDepositCells}, 0};

Straddle locate(double x, const BinAxis &axis, uint64_t stride, bool isLinear,
                bool isPeriodic) {
  double scaled = axis.scale(x);
  if (!axis.contains(x)) {
    if (!isPeriodic || !std::isfinite(scaled))
      return leftOut;
    scaled = std::fmod(scaled, double(axis.cells));
    scaled += scaled < 0 ? double(axis.cells) : 0;
  }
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

void Clouds::place(RecordReader &reader, Stretch records) {
  uint64_t stride = 1;
  for (size_t d = axes.size(); d-- > 0; stride *= axes[d].cells) {
    reader.readAsDoubles(axes[d].key, records, positions);
    along[d].resize(records.size());
    std::ranges::transform(
        positions, along[d].begin(), [&, axis = axes[d]](double x) {
          return locate(x, axis, stride, isLinear, isPeriodic);
        });
  }
}

void Clouds::scatter(std::span<const std::vector<double>> terms, Stretch window,
                     FixedSum *sums) const {
  const auto &loops = isLinear ? scatterIn<2> : scatterIn<1>;
  loops[axes.size() - 1](along, terms, window, sums);
}

} // namespace ds
