// Tells when a rank may have skipped a step that the others wrote. Its count of
// outputs would then be short, and `every` or `lag` would treat its blocks as
// those of other steps. Only the stagers can say, once every rank is there.
#pragma once

#include <cstdint>
#include <optional>
#include <set>

namespace ds {

class SkipWatch {
public:
  /// Other ranks have written `step`.
  void noteBegun(int64_t step) {
    constexpr size_t mostRemembered = 64;
    if (othersSteps.size() < mostRemembered)
      othersSteps.insert(step);
  }

  /// This rank writes `step` after `lastStep`, which is -1 for none.
  void noteOwn(int64_t lastStep, int64_t step) {
    auto between = othersSteps.upper_bound(lastStep);
    int64_t gap = lastStep < 0 ? 0 : step - lastStep;
    if ((lastStep < 0 && step > 0) ||
        (between != othersSteps.end() && *between < step) ||
        (stride > 0 && gap - stride > (stride - 1) / 2))
      doubtedStep = step;
    else if (!doubtedStep || stride == 0)
      stride = gap;
    othersSteps.erase(othersSteps.begin(), othersSteps.upper_bound(step));
  }

  /// The stagers have said which output `step` is.
  void noteCounted(int64_t previousStep, int64_t step) {
    if (previousStep >= 0)
      stride = step - previousStep;
    if (doubtedStep <= step)
      doubtedStep.reset();
  }

  bool isInDoubt() const { return doubtedStep.has_value(); }

private:
  std::set<int64_t> othersSteps;
  int64_t stride = 0; ///< Between the stream's last two steps; 0 if unknown.
  std::optional<int64_t> doubtedStep;
};

} // namespace ds
