// A service's features and params, from one step file after another.
#pragma once

#include "runtime/store/Hdf5.h"
#include "runtime/store/MetricsLog.h"

#include <map>
#include <set>

namespace ds {

class FeatureSeries {
public:
  /// Steps come in order. Histograms are large, so only some steps' are kept.
  void add(hid_t file, int64_t step, bool withHistograms);
  /// Gives `service` its `moments`, `histograms`, `params` and `unshown`.
  void describe(Json &service) const;

private:
  /// An operator, a feature or param, and which of its elements, if it has any.
  using Name = std::tuple<std::string, std::string, int>;
  using Columns = std::map<std::string, std::vector<double>>;
  struct Frame {
    int64_t step = 0;
    double lo = 0, hi = 0, under = 0, over = 0;
    /// The last may be of fewer bins than the others.
    std::vector<double> counts;
    size_t bins = 0, binsJoined = 1;
  };

  /// Null once `all` has as many as are shown.
  template <class Value>
  Value *admit(std::map<Name, Value> &all, const Name &name, size_t most);
  void addMoments(hid_t file, const std::string &group, Name name,
                  int64_t step);
  void addHistogram(hid_t file, const std::string &group, Name name,
                    int64_t step);
  void addParam(hid_t file, const std::string &path, Name name, int64_t step);

  std::map<Name, Columns> moments, params;
  std::map<Name, std::vector<Frame>> histograms;
  std::set<std::string> unshown;
};

} // namespace ds
