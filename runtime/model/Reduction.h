// A reduction as a user asks for it. It ends a service's chain.
#pragma once

#include "runtime/model/Attributes.h"
#include "runtime/model/Grid.h"
#include "runtime/model/Tracking.h"

#include <array>

namespace ds {

enum class Stat : uint8_t { Mean, Sum, Min, Max, Variance, Last = Variance };

/// In the order of Stat.
inline constexpr std::array statNames = {"mean", "sum", "min", "max",
                                         "variance"};

inline constexpr size_t maxBinAxes = 4;
inline constexpr uint64_t maxBinningBins = uint64_t{1} << 27;
inline constexpr uint64_t maxDepositCells = uint64_t{1} << 36;
inline constexpr size_t maxProbePoints = 100'000;

// Below, a key is the name of a field with one component, or such as "v[2]".

struct Binning {
  /// A number, or the name of a param.
  using Bound = std::variant<double, std::string>;

  struct By {
    std::string key;
    int64_t bins = 0;            ///< 0: one for each value of an integer.
    std::optional<Bound> lo, hi; ///< Absent: those of the periodic cell.
    bool isLog = false;
    DS_WIRE(key, bins, lo, hi, isLog)
  };
  struct Wanted {
    std::string field;
    Stat stat = Stat::Mean;
    DS_WIRE(field, stat)
  };

  std::vector<By> by;
  std::string weight; ///< A key, or empty.
  std::vector<Wanted> wanted;
  DS_WIRE(by, weight, wanted)
};

/// A box in `cells.size()` dimensions, from one to three, cut evenly.
struct Mesh {
  /// One field with at least so many components, or a key for each dimension.
  std::vector<std::string> position;
  std::vector<double> lo, hi; ///< If empty, those of the step's periodic cell.
  std::vector<int64_t> cells;
  /// A record also lies at its images in the step's periodic cell.
  bool followsCell = false;
  DS_WIRE(position, lo, hi, cells, followsCell)
};

struct Deposit {
  enum class Shape : uint8_t { Nearest, Linear, Last = Linear };

  Mesh mesh;
  std::vector<std::string> weights; ///< Keys.
  Shape shape = Shape::Linear;
  bool isPeriodic = false;
  DS_WIRE(mesh, weights, shape, isPeriodic)
};

struct Coarsening {
  static constexpr int64_t all = 0;

  Shape by; ///< A box's cells along each axis, or `all`.
  std::string weight;
  std::vector<Stat> statistics;
  DS_WIRE(by, weight, statistics)
};

struct Probes {
  std::vector<std::vector<double>> points; ///< All of one length.
  DS_WIRE(points)
};

struct Window {
  int64_t steps = 0; ///< If 0, it goes by `time`.
  double time = 0;
  std::vector<Stat> statistics;
  DS_WIRE(steps, time, statistics)

  /// Where an output falls. Window n ends at n times its length.
  struct Place {
    int64_t number = 0;
    bool isLast = false; ///< It is at the very end.
  };
  /// Its step, or its time.
  Expected<double> clockOf(int64_t step, const Attributes &attributes) const;
  Place placeOf(double clock) const;
};

struct Reduction {
  std::variant<std::monostate, Binning, Deposit, Coarsening, Probes> how;
  std::optional<Window> window;
  std::string origin;
  std::optional<Tracking> track; ///< Never with the others.
  DS_WIRE(how, window, origin, track)

  bool isEmpty() const { return !*this && !track; }
  /// It stores sums in place of records or cells, as `track` does not.
  explicit operator bool() const { return reducesEachOutput() || window; }
  bool reducesEachOutput() const { return !as<std::monostate>(); }
  template <class Kind>
  const Kind *as() const {
    return std::get_if<Kind>(&how);
  }
  /// The kernel adds each record to a bin. Others reduce whole grids.
  bool scatters() const { return as<Binning>() || as<Deposit>(); }
  /// A rank can sum its own outputs over the window. The statistics of a box or
  /// a probe over time need all ranks' cells at each output.
  bool isHeldInRank() const {
    return window && !as<Coarsening>() && !as<Probes>();
  }
  /// What merges the outputs of its window.
  Reduction overTime() const {
    return isHeldInRank() ? *this : Reduction{{}, window};
  }
  /// Its key in ds.toml.
  const char *name() const;
  /// The params that its bounds name.
  std::vector<std::string> params() const;
  /// As lines of ds.toml.
  std::string spelling() const;
};

/// Takes the component off "v[2]".
std::optional<uint32_t> takeComponent(std::string &key);
/// "v[2]" gives "v_2", a name that an operator can read.
std::string withoutBrackets(std::string key);

} // namespace ds
