// What the compiler, its driver and the writer must agree on for a `binning` or
// a `deposit`: what is read, how bins are numbered, and what their rows hold.
#pragma once

#include "runtime/model/Params.h"
#include "runtime/reduce/BinBox.h"
#include "runtime/reduce/Rows.h"

namespace ds {

/// A field or key that has sums in each bin.
struct BinnedValue {
  std::string name; ///< As the user wrote it.
  std::vector<Stat> statistics;
};

/// A record's key in the table is its slot, plus `slots` times its value of the
/// axis that goes by key, if there is one.
class Bins {
public:
  /// The first slots take what has no bin. A binning by a key alone has none.
  enum Slot : uint8_t { MissingSlot, OutsideSlot, FirstBinSlot };
  /// No table has a key this low, but for one that was too large to multiply.
  static constexpr int64_t overflowKey = -(int64_t{1} << 62);

  /// Gives a field's components, by its name as the user wrote it.
  using Lookup =
      std::function<Expected<std::vector<FieldComponent>>(const std::string &)>;

  /// `reduction` scatters, and must outlive this.
  explicit Bins(const Reduction &reduction);

  /// Those that resolve() will look up.
  std::vector<std::string> fieldNames() const;
  Expected<BinnedFields> resolve(const std::string &group,
                                 const Lookup &lookup) const;
  /// The count, and then each component of each value.
  RowLayout layout(const BinnedFields &fields) const;
  /// Whether `fields` could have come from resolve().
  bool suits(const BinnedFields &fields) const;

  /// Of the axes, and so of their coordinates in a `binning`.
  std::vector<std::string> axisNames(const BinnedFields &fields) const;
  /// In the step file. The count has no value.
  std::string nameOf(const BinnedFields &fields, const BinnedValue *value,
                     Stat stat = Stat::Sum) const;

  /// Where the bins lie at one step.
  Expected<BinBox> place(const BinnedFields &fields,
                         const Attributes &attributes,
                         const ParamSet &params) const;
  /// The axes that may have images in the periodic cell, in the order in which
  /// to wrap them.
  std::vector<size_t> wrapOrder(const BinnedFields &fields) const;
  bool isLog(size_t axis) const { return binning && binning->by[axis].isLog; }
  /// The most bins that one record has a share in.
  uint64_t sharesPerRecord() const;

  const Binning *binning;
  const Deposit *deposit;
  Shape shape; ///< 0 for the axis that goes by key.
  std::optional<size_t> keyAxis;
  int64_t slots = 1;
  std::vector<BinnedValue> values;

private:
  /// The axes that take their bounds from the periodic cell, or follow it.
  std::vector<size_t> axesInCell() const;
  Status checkNames(const BinnedFields &fields) const;
  Status placeInCell(const BinnedFields &fields, const Attributes &attributes,
                     BinBox &box) const;
};

/// What a kernel is told of each axis, as an array of doubles.
enum AxisNumber : uint8_t {
  AxisLo,
  AxisHi,
  AxisStart, ///< These two are after any logarithm.
  AxisWidth,
  AxisEnds,
  AxisGreatestImage,
  /// A tilt shifts its two faces against each other, so the share of a cloud
  /// that lies beyond one is deposited by the record's image.
  AxisIsSheared,
  AxisPeriod, ///< One for each axis.
  axisNumbers = AxisPeriod + maxBinAxes
};

std::vector<double> numbersOf(const Bins &bins, const BinBox &box);

/// Fails unless the bounds that name params find them, with a range to bin.
Status checkBounds(const Reduction &reduction, const ParamSet &params);

} // namespace ds
