// The values of a service's small fields, from one step after another:
// profiles, maps, and a few numbers against time.
#pragma once

#include "runtime/store/MetricsLog.h"
#include "runtime/store/read/StepReader.h"

#include <map>
#include <set>

namespace ds {

class FieldCharts {
public:
  /// Steps come in order. Profiles and maps are kept only of a `frame`, and
  /// maps, which are larger, only if it is a `keyFrame`.
  Status add(const InputFile &file, bool frame, bool keyFrame);
  /// Gives `service` its `traces`, `profiles` and `maps`, and adds to its
  /// `unshown`.
  void describe(Json &service) const;

private:
  struct Trace {
    std::vector<double> steps, times;
    std::vector<std::vector<double>> lines;
  };
  struct Frame {
    int64_t step = 0;
    std::vector<std::string> axes;
    std::vector<std::vector<double>> coordinates;
    std::vector<double> values;
    bool isAveraged = false;
  };

  /// Null once `all` has as many as are shown.
  template <class Value>
  Value *admit(std::map<std::string, Value> &all, const std::string &name,
               size_t most);

  std::map<std::string, Trace> traces;
  std::map<std::string, std::vector<Frame>> profiles, maps;
  std::set<std::string> unshown;
};

} // namespace ds
