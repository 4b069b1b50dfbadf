#include "tools/ds/report/FeatureSeries.h"

#include "tools/ds/report/Thinning.h"

#include <cmath>
#include <nlohmann/json.hpp>
#include <numeric>

namespace ds {
namespace {

constexpr size_t maxMoments = 24, maxHistograms = 12, maxParams = 96;
constexpr size_t maxElements = 9, maxBins = 128;
constexpr hssize_t maxValuesRead = 1 << 24;

struct Values {
  std::vector<double> all;
  size_t dimensions = 0;
};

/// None if it is absent, or no array of numbers.
Values readValues(hid_t file, const std::string &path) {
  hdf5::Handle dataset(H5Dopen2(file, path.c_str(), H5P_DEFAULT));
  hdf5::Handle space(H5Dget_space(dataset));
  hssize_t count = H5Sget_simple_extent_npoints(space);
  if (count <= 0 || count > maxValuesRead)
    return {};
  std::vector<double> all(count);
  if (!hdf5::readDataset(dataset, H5T_NATIVE_DOUBLE, all.data()))
    return {};
  return {std::move(all), hdf5::shapeOf(space).size()};
}

/// Whole numbers are shorter so. What is not finite becomes null.
Json compact(const std::vector<double> &values) {
  Json list = Json::array();
  for (double value : values)
    list.push_back(std::abs(value) < 1e15 && value == std::floor(value)
                       ? Json(int64_t(value))
                       : Json(value));
  return list;
}

Json named(const std::tuple<std::string, std::string, int> &name) {
  const auto &[op, own, element] = name;
  return {{"operator", op},
          {"name", own},
          {"element", element < 0 ? Json() : Json(element)}};
}

} // namespace

template <class Value>
Value *FeatureSeries::admit(std::map<Name, Value> &all, const Name &name,
                            size_t most) {
  const auto &[op, own, element] = name;
  if (element < int(maxElements) && (all.size() < most || all.contains(name)))
    return &all[name];
  unshown.insert(op + "." + own);
  return nullptr;
}

void FeatureSeries::addMoments(hid_t file, const std::string &group, Name name,
                               int64_t step) {
  std::map<std::string, Values> read;
  for (const char *statistic : {"count", "min", "max", "mean", "variance"})
    read[statistic] = readValues(file, group + "/" + statistic);
  const Values &count = read["count"];
  for (size_t i = 0; i < count.all.size(); ++i) {
    std::get<int>(name) = count.dimensions > 0 ? int(i) : -1;
    Columns *columns = admit(moments, name, maxMoments);
    if (!columns)
      return;
    (*columns)["steps"].push_back(double(step));
    for (const auto &[statistic, values] : read)
      (*columns)[statistic].push_back(i < values.all.size() ? values.all[i]
                                                            : NAN);
  }
}

void FeatureSeries::addHistogram(hid_t file, const std::string &group,
                                 Name name, int64_t step) {
  Values under = readValues(file, group + "/under");
  std::vector<double> over = readValues(file, group + "/over").all,
                      counts = readValues(file, group + "/counts").all,
                      edges = readValues(file, group + "/edges").all;
  size_t elements = under.all.size();
  size_t bins = elements > 0 ? counts.size() / elements : 0;
  if (bins == 0 || over.size() != elements || edges.size() <= bins)
    return;
  for (size_t i = 0; i < elements; ++i) {
    std::get<int>(name) = under.dimensions > 0 ? int(i) : -1;
    std::vector<Frame> *frames = admit(histograms, name, maxHistograms);
    if (!frames)
      return;
    Frame frame{step, edges[0], edges[bins], under.all[i], over[i], {}, bins};
    std::vector<double> own(counts.begin() + i * bins,
                            counts.begin() + (i + 1) * bins);
    for (std::span<const double> piece : piecesOf(own, maxBins)) {
      frame.binsJoined = std::max(frame.binsJoined, piece.size());
      frame.counts.push_back(std::accumulate(piece.begin(), piece.end(), 0.0));
    }
    frames->push_back(std::move(frame));
  }
}

void FeatureSeries::addParam(hid_t file, const std::string &path, Name name,
                             int64_t step) {
  Values values = readValues(file, path);
  for (size_t i = 0; i < values.all.size(); ++i) {
    std::get<int>(name) = values.dimensions > 0 ? int(i) : -1;
    Columns *columns = admit(params, name, maxParams);
    if (!columns)
      return;
    // Only where it changes, and where it was last seen.
    std::vector<double> &steps = (*columns)["steps"],
                        &own = (*columns)["values"];
    if (size_t n = own.size(); n > 1 && own[n - 1] == own[n - 2]) {
      steps.pop_back();
      own.pop_back();
    }
    steps.push_back(double(step));
    own.push_back(values.all[i]);
  }
}

void FeatureSeries::add(hid_t file, int64_t step, bool withHistograms) {
  for (const std::string &op : hdf5::listLinks(file, "/ds/operators")) {
    std::string features = "/ds/operators/" + op + "/features/",
                values = "/ds/operators/" + op + "/params/";
    for (const std::string &name : hdf5::listLinks(file, features)) {
      std::string group = features + name;
      if (H5Lexists(file, (group + "/counts").c_str(), H5P_DEFAULT) <= 0)
        addMoments(file, group, {op, name, -1}, step);
      else if (withHistograms)
        addHistogram(file, group, {op, name, -1}, step);
    }
    for (const std::string &name : hdf5::listLinks(file, values))
      addParam(file, values + name, {op, name, -1}, step);
  }
}

void FeatureSeries::describe(Json &service) const {
  auto describeAll = [](const std::map<Name, Columns> &all) {
    Json list = Json::array();
    for (const auto &[name, columns] : all) {
      Json &series = list.emplace_back(named(name));
      for (const auto &[column, values] : columns)
        series[column] = compact(values);
    }
    return list;
  };
  Json described = Json::array();
  for (const auto &[name, frames] : histograms) {
    Json &list = described.emplace_back(named(name))["frames"];
    for (const Frame &frame : frames)
      list.push_back({{"step", frame.step},
                      {"lo", frame.lo},
                      {"hi", frame.hi},
                      {"bins", frame.bins},
                      {"joined", frame.binsJoined},
                      {"under", frame.under},
                      {"over", frame.over},
                      {"counts", compact(frame.counts)}});
  }
  service.update({{"moments", describeAll(moments)},
                  {"params", describeAll(params)},
                  {"histograms", std::move(described)},
                  {"unshown", unshown}});
}

} // namespace ds
