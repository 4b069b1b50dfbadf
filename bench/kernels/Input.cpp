#include "bench/kernels/Cases.h"

#include "runtime/model/Schema.h"

#include <cmath>
#include <cstring>
#include <map>

namespace ds::bench {
namespace {

constexpr size_t cellsPerAxis = 32;

/// Uniform in [0, 1). The standard engines would take longer than the timing.
class Random {
public:
  double operator()() {
    state = state * 6364136223846793005U + 1442695040888963407U;
    uint64_t mixed = (state ^ state >> 32) * 0x9E3779B97F4A7C15U;
    return double(int64_t(mixed >> 11)) * 0x1p-53;
  }

private:
  uint64_t state = 1;
};

template <class T, class Draw>
void fillAs(const Column &column, std::byte *first, size_t count, size_t stride,
            Draw draw) {
  for (size_t i = 0; i < count; ++i)
    for (size_t k = 0; k < column.components; ++k) {
      auto value = T(draw() * column.range);
      std::memcpy(first + i * stride + k * sizeof(T), &value, sizeof(T));
    }
}

template <class Draw>
void fill(const Column &column, std::byte *first, size_t count, size_t stride,
          Draw draw) {
  std::map<ds_type, decltype(&fillAs<double, Draw>)> byType = {
      {DS_U8, fillAs<uint8_t>},  {DS_I16, fillAs<int16_t>},
      {DS_I32, fillAs<int32_t>}, {DS_I64, fillAs<int64_t>},
      {DS_F32, fillAs<float>},   {DS_F64, fillAs<double>}};
  byType.at(column.type)(column, first, count, stride, draw);
}

} // namespace

size_t Column::recordBytes() const {
  return sizeOf(ScalarType(type)) * components;
}

Input::Input(const Case &workload, size_t sizeBytes) : workload(workload) {
  size_t recordBytes = 0;
  for (const Column &column : workload.inputs)
    recordBytes += column.recordBytes();
  count = sizeBytes / recordBytes;
  if (!workload.coldBytes)
    count -= count % yardstickTile;
  size_t allocated = count;
  if (workload.arrangement == Arrangement::GhostedGrid) {
    gridSide = std::lround(std::cbrt(count));
    count = gridSide * gridSide * gridSide;
    allocated = size_t(std::pow(gridSide + 2 * GhostCells, 3));
  }

  Random random;
  if (workload.arrangement == Arrangement::Atoms) {
    std::byte *atoms = arrays.emplace_back(count * sizeof(Atom)).data();
    for (const Column &column : workload.inputs)
      fill(column, atoms + column.offset, count, sizeof(Atom),
           std::ref(random));
    return;
  }
  for (const Column &column : workload.inputs) {
    size_t stride = column.recordBytes();
    std::byte *first = arrays.emplace_back(allocated * stride).data();
    if (workload.arrangement == Arrangement::Velocities)
      fill(column, first, allocated, stride,
           [&] { return random() + random() + random() - 1.5; });
    else
      fill(column, first, allocated, stride, std::ref(random));
  }
  if (workload.arrangement == Arrangement::CellOrder)
    sortByCell();
}

/// Moves each record into its cell, of which z varies fastest.
void Input::sortByCell() {
  constexpr size_t cells = cellsPerAxis * cellsPerAxis * cellsPerAxis;
  size_t components = workload.inputs[0].components;
  for (size_t axis = 0, apart = cells / cellsPerAxis; axis < 3;
       ++axis, apart /= cellsPerAxis) {
    double *x = reinterpret_cast<double *>(arrays[axis / components].data()) +
                axis % components;
    for (size_t cell = 0; cell < cells; ++cell) {
      auto corner = double(cell / apart % cellsPerAxis);
      for (size_t i = cell * count / cells; i < (cell + 1) * count / cells; ++i)
        x[i * components] = (corner + x[i * components]) / cellsPerAxis;
    }
  }
}

size_t Input::arrayBytes(size_t array) const {
  return gridSide ? count * sizeof(double) : arrays[array].size();
}

void Input::put(ds_stream *stream) const {
  if (gridSide) {
    ds_box box{.dims = 3};
    for (int d = 0; d < box.dims; ++d) {
      box.global[d] = box.count[d] = int64_t(gridSide);
      box.ghost_lo[d] = box.ghost_hi[d] = GhostCells;
    }
    return check(ds_put_grid(stream, workload.inputs[0].name.c_str(), DS_F64,
                             arrays[0].data(), &box));
  }
  bool isAtoms = workload.arrangement == Arrangement::Atoms;
  for (size_t i = 0; i < workload.inputs.size(); ++i) {
    const Column &column = workload.inputs[i];
    check(ds_put(stream, column.name.c_str(), column.type,
                 arrays[isAtoms ? 0 : i].data() + column.offset, count,
                 column.components, isAtoms ? sizeof(Atom) : 0));
  }
}

} // namespace ds::bench
