#include "bench/kernels/Yardstick.h"

#include "runtime/model/Marshal.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <immintrin.h>

namespace ds::bench {
namespace {

constexpr size_t flushRecords = 256;
/// In doubles, for each of many arrays and for one alone.
constexpr size_t nearAhead = 64, farAhead = 256;

/// For each mask of four records, those that it keeps, first.
constexpr struct Orders {
  alignas(32) int32_t halves[16][8]{};
  uint64_t positions[16]{};

  constexpr Orders() {
    for (int mask = 0; mask < 16; ++mask)
      for (int lane = 0, place = 0; lane < 4; ++lane)
        if (mask >> lane & 1) {
          halves[mask][2 * place] = 2 * lane;
          halves[mask][2 * place + 1] = 2 * lane + 1;
          positions[mask] |= uint64_t(lane) << 16 * place++;
        }
  }
} orders;

/// Collects records in the cache, and writes them out in bursts.
template <int Columns, int Components = 1>
class Stage {
public:
  explicit Stage(Work &work) : work(work) {
    work.kept[0] = 0;
    for (int c = 0; c < Columns; ++c) {
      in[c] = static_cast<const double *>(work.in[c]);
      writers.emplace_back(static_cast<std::byte *>(work.out[c]));
    }
  }

  void write(int column, const double *values, size_t records, size_t next) {
    writers[column].append(
        std::as_bytes(std::span(values, records * Components)),
        reinterpret_cast<const std::byte *>(in[column] + next * Components +
                                            farAhead / Columns));
  }

  /// `next` is the first record that has not been read.
  void flush(size_t &staged, size_t next) {
    for (int c = 0; c < Columns; ++c)
      write(c, columns[c], staged, next);
    work.kept[0] += std::exchange(staged, 0);
  }

  void finish(size_t staged, uint64_t *checksums) {
    flush(staged, 0);
    for (ColumnWriter &writer : writers)
      *checksums++ = writer.finish();
  }

  const double *in[Columns];
  alignas(64) double columns[Columns][(2 * flushRecords + 8) * Components];

private:
  Work &work;
  std::vector<ColumnWriter> writers;
};

struct Selection {
  uint8_t masks[flushRecords / 4];
  uint16_t positions[flushRecords + 4];

  /// Apart from the tests, whose latency would hold up these stores.
  size_t list(size_t count) {
    size_t size = 0;
    for (size_t i = 0; i < count; i += 4) {
      uint64_t four = orders.positions[masks[i / 4]] + i * 0x0001000100010001;
      std::memcpy(positions + size, &four, sizeof(four));
      size += std::popcount(masks[i / 4]);
    }
    return size;
  }
};

struct Triples {
  __m256d x, y, z;

  explicit Triples(const double *four) {
    __m256d xy = _mm256_loadu2_m128d(four + 6, four),
            zx = _mm256_loadu2_m128d(four + 8, four + 2),
            yz = _mm256_loadu2_m128d(four + 10, four + 4);
    x = _mm256_blend_pd(xy, zx, 0b1010);
    y = _mm256_shuffle_pd(xy, yz, 0b0101);
    z = _mm256_blend_pd(zx, yz, 0b1010);
  }
};

__m256d within(__m256d x, double edge) {
  return _mm256_and_pd(_mm256_cmp_pd(_mm256_setzero_pd(), x, _CMP_LE_OQ),
                       _mm256_cmp_pd(x, _mm256_set1_pd(edge), _CMP_LT_OQ));
}

unsigned inBox(__m256d x, __m256d y, __m256d z, double edge) {
  return _mm256_movemask_pd(_mm256_and_pd(
      _mm256_and_pd(within(x, edge), within(y, edge)), within(z, edge)));
}

unsigned inBox(const double *const *in, size_t i, double edge) {
  return inBox(_mm256_loadu_pd(in[0] + i), _mm256_loadu_pd(in[1] + i),
               _mm256_loadu_pd(in[2] + i), edge);
}

/// Calls `tile(stage, first, staged)`, which returns how many are then staged.
template <size_t Tile, class Function>
void filterColumns(Work &work, uint64_t *checksums, Function tile) {
  Stage<7> stage(work);
  size_t staged = 0;
  for (size_t first = 0; first < work.count; first += Tile) {
    staged = tile(stage, first, staged);
    if (staged >= flushRecords)
      stage.flush(staged, first + Tile);
  }
  stage.finish(staged, checksums);
}

template <size_t Tile>
size_t compress(Stage<7> &stage, size_t first, size_t staged, double edge) {
  std::array<const double *, 7> in = std::to_array(stage.in);
  for (size_t i = first; i < first + Tile; i += 4) {
    unsigned mask = inBox(in.data(), i, edge);
    __m256i order = _mm256_load_si256(
        reinterpret_cast<const __m256i *>(orders.halves[mask]));
    for (int c = 0; c < 7; ++c) {
      __builtin_prefetch(in[c] + i + nearAhead);
      __m256 values = _mm256_castpd_ps(_mm256_loadu_pd(in[c] + i));
      _mm256_storeu_pd(
          stage.columns[c] + staged,
          _mm256_castps_pd(_mm256_permutevar8x32_ps(values, order)));
    }
    staged += std::popcount(mask);
  }
  return staged;
}

/// Moments in four lanes, and a histogram from 0.
class Observer {
public:
  static constexpr size_t tile = 128;

  Observer(double origin, double hi) : origin(origin), hi(hi) {}

  void add(__m256d x, size_t place) {
    __m256d deviation = x - origin;
    sum += x;
    deviations += deviation;
    squares += deviation * deviation;
    min = _mm256_min_pd(min, x);
    max = _mm256_max_pd(max, x);
    __m256d bin =
        _mm256_blendv_pd(_mm256_min_pd(x * (double(HistogramBins) / hi),
                                       _mm256_set1_pd(HistogramBins - 1)),
                         _mm256_set1_pd(HistogramBins),
                         _mm256_cmp_pd(x, _mm256_set1_pd(hi), _CMP_GE_OQ));
    _mm_storeu_si128(reinterpret_cast<__m128i *>(bins + place),
                     _mm256_cvttpd_epi32(bin));
  }

  /// Apart from add(), whose latency would hold up these stores.
  void countTile(int64_t *histogram) const {
    for (size_t i = 0; i < tile; i += 4)
      for (uint32_t bin : {bins[i], bins[i + 1], bins[i + 2], bins[i + 3]})
        ++histogram[1 + size_t(bin)];
  }

  void finish(Statistics &total, size_t count) const {
    total.count = double(count);
    total.min = std::min({min[0], min[1], min[2], min[3]});
    total.max = std::max({max[0], max[1], max[2], max[3]});
    for (int lane = 0; lane < 4; ++lane) {
      total.sum += sum[lane];
      total.deviations += deviations[lane];
      total.squaredDeviations += squares[lane];
    }
  }

private:
  uint32_t bins[tile]{};
  double origin, hi;
  __m256d sum{}, deviations{}, squares{};
  __m256d min = _mm256_set1_pd(INFINITY), max = -min;
};

void copyColumns(Work &work, int columns, uint64_t *checksums) {
  for (int c = 0; c < columns; ++c) {
    const auto *from = static_cast<const std::byte *>(work.in[c]);
    ColumnWriter writer(static_cast<std::byte *>(work.out[c]));
    writer.append({from, work.count * sizeof(double)},
                  from + farAhead * sizeof(double));
    checksums[c] = writer.finish();
  }
  work.kept[0] = work.count;
}

} // namespace

void boxColumnsDense(Work &work, uint64_t *checksums) {
  filterColumns<64>(work, checksums,
                    [edge = work.param](auto &stage, size_t first, size_t n) {
                      return compress<64>(stage, first, n, edge);
                    });
}

void boxColumnsSparse(Work &work, uint64_t *checksums) {
  auto tile = [edge = work.param](auto &stage, size_t first, size_t staged) {
    Selection selection;
    for (size_t i = 0; i < flushRecords; i += 4) {
      for (int c = 0; c < 3; ++c)
        __builtin_prefetch(stage.in[c] + first + i + 2 * nearAhead);
      selection.masks[i / 4] = inBox(stage.in, first + i, edge);
    }
    for (size_t i = 0, size = selection.list(flushRecords); i < size;
         ++i, ++staged)
      for (int c = 0; c < 7; ++c)
        stage.columns[c][staged] = stage.in[c][first + selection.positions[i]];
    return staged;
  };
  filterColumns<flushRecords>(work, checksums, tile);
}

void boxColumnsSkipping(Work &work, uint64_t *checksums) {
  auto tile = [edge = work.param](auto &stage, size_t first, size_t staged) {
    for (int c = 0; c < 3; ++c) {
      __m256d any{};
      for (size_t i = first; i < first + flushRecords; i += 4) {
        __builtin_prefetch(stage.in[c] + i + farAhead);
        any = _mm256_or_pd(any, within(_mm256_loadu_pd(stage.in[c] + i), edge));
      }
      if (_mm256_movemask_pd(any) == 0)
        return staged;
    }
    return compress<flushRecords>(stage, first, staged, edge);
  };
  filterColumns<flushRecords>(work, checksums, tile);
}

void boxInterleaved(Work &work, uint64_t *checksums) {
  constexpr size_t tile = 128;
  Stage<1, 3> stage(work);
  Selection selection;
  double edge = work.param;
  size_t staged = 0;
  for (size_t first = 0; first < work.count; first += tile) {
    const double *x = stage.in[0] + 3 * first;
    for (size_t i = 0; i < tile; i += 4) {
      __builtin_prefetch(x + 3 * i + farAhead);
      __builtin_prefetch(x + 3 * i + farAhead + 8);
      Triples at(x + 3 * i);
      selection.masks[i / 4] = inBox(at.x, at.y, at.z, edge);
    }
    for (size_t i = 0, size = selection.list(tile); i < size; ++i)
      std::memcpy(stage.columns[0] + 3 * staged++,
                  x + 3 * selection.positions[i], 3 * sizeof(double));
    if (staged >= flushRecords)
      stage.flush(staged, first + tile);
  }
  stage.finish(staged, checksums);
}

void copySevenColumns(Work &work, uint64_t *checksums) {
  copyColumns(work, 7, checksums);
}

void copyManyFields(Work &work, uint64_t *checksums) {
  copyColumns(work, ManyFields, checksums);
}

void copyGrid(Work &work, uint64_t *checksums) {
  size_t side = size_t(work.param), padded = side + 2 * GhostCells;
  Stage<1> stage(work);
  for (size_t i = GhostCells; i < side + GhostCells; ++i)
    for (size_t j = GhostCells; j < side + GhostCells; ++j) {
      size_t first = (i * padded + j) * padded + GhostCells;
      stage.write(0, stage.in[0] + first, side, first);
    }
  stage.finish(0, checksums);
  work.kept[0] = work.count;
}

void copyWithStatistics(Work &work, uint64_t *checksums) {
  constexpr size_t tile = Observer::tile;
  Stage<7> stage(work);
  const double *vx = stage.in[3];
  Observer observer(vx[0], 1);
  work.statistics = {};
  for (size_t first = 0; first < work.count; first += tile) {
    for (size_t i = first; i < first + tile; i += 4)
      observer.add(_mm256_loadu_pd(vx + i), i - first);
    observer.countTile(work.statistics.histogram);
    for (int c = 0; c < 7; ++c)
      stage.write(c, stage.in[c] + first, tile, first + tile);
  }
  stage.finish(0, checksums);
  observer.finish(work.statistics, work.count);
  work.kept[0] = work.count;
}

void tails(Work &work, uint64_t *checksums) {
  const auto *v = static_cast<const double *>(work.in[0]);
  auto *keptV = static_cast<double *>(work.out[0]),
       *keptSpeeds = static_cast<double *>(work.out[1]);
  int64_t *sketch = work.sketch;
  double cut = work.param;
  Observer observer(1, cut);
  work.statistics = {};
  size_t kept = 0;
  for (const double *end = v + 3 * work.count; v < end;
       v += 3 * Observer::tile) {
    alignas(32) double speeds[Observer::tile];
    __m256d isAnyKept{};
    for (size_t i = 0; i < Observer::tile; i += 4) {
      __builtin_prefetch(v + 3 * i + farAhead);
      __builtin_prefetch(v + 3 * i + farAhead + 8);
      Triples at(v + 3 * i);
      __m256d speed = _mm256_sqrt_pd(at.x * at.x + at.y * at.y + at.z * at.z);
      _mm256_store_pd(speeds + i, speed);
      observer.add(speed, i);
      isAnyKept = _mm256_or_pd(
          isAnyKept, _mm256_cmp_pd(speed, _mm256_set1_pd(cut), _CMP_GE_OQ));
    }
    observer.countTile(work.statistics.histogram);
    for (size_t i = 0; i < Observer::tile; i += 4)
      for (double speed :
           {speeds[i], speeds[i + 1], speeds[i + 2], speeds[i + 3]})
        ++sketch[std::bit_cast<uint64_t>(speed) >> 46];
    for (size_t i = 0; i < Observer::tile && _mm256_movemask_pd(isAnyKept); ++i)
      if (speeds[i] >= cut) {
        std::memcpy(keptV + 3 * kept, v + 3 * i, 3 * sizeof(double));
        keptSpeeds[kept++] = speeds[i];
      }
  }
  observer.finish(work.statistics, work.count);
  work.statistics.histogram[HistogramBins + 1] = 0;
  work.kept[0] = kept;
  checksums[0] = checksum(std::as_bytes(std::span(keptV, 3 * kept)));
  checksums[1] = checksum(std::as_bytes(std::span(keptSpeeds, kept)));
}

} // namespace ds::bench
