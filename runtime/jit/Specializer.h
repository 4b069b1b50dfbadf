// The code of a service that runs once a step, whatever the layout.
#pragma once

#include "runtime/jit/LinkedCode.h"

namespace ds {

struct Specialization {
  ParamSet params;
  std::vector<std::string> warnings; ///< Rendered, such as for a NaN assigned.
  std::vector<std::string> signals;
};

class Specializer {
public:
  /// `image` is what compileSpecializer returned.
  static Expected<std::shared_ptr<const Specializer>> load(ByteSpan image);
  explicit Specializer(std::unique_ptr<LinkedCode> code)
      : code(std::move(code)) {}

  /// The features of no records; a histogram's edges depend on the params.
  Expected<FeatureSet> emptyFeatures(const ParamSet &params) const;

  /// Runs each operator's `specialize` body, if it has one, and adds the step
  /// to the histories. A fault is a failure, unless there are histories: then
  /// it is the one warning, and only they change.
  Expected<Specialization> specialize(const ParamSet &params,
                                      const FeatureSet &merged,
                                      int64_t step) const;

private:
  std::unique_ptr<LinkedCode> code;
};

} // namespace ds
