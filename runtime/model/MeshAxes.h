// Says where an openPMD mesh's cells are, in the words that slices and
// operators know. It is all here since the ADIOS2 engine links only the tap.
#pragma once

#include <algorithm>
#include <functional>
#include <sstream>
#include <string>
#include <vector>

namespace ds {

struct MeshAxes {
  /// These give an attribute by its full name, or nothing.
  using Text = std::function<std::string(const std::string &)>;
  using Numbers = std::function<std::vector<long double>(const std::string &)>;

  /// `component` is such as "E/x" or "rho". Lists of strings come as lines.
  MeshAxes(const std::string &component, const Text &text,
           const Numbers &numbers) {
    std::string record = component.substr(0, component.find('/')) + "/";
    std::vector<std::string> labels;
    std::istringstream lines(text(record + "axisLabels"));
    for (std::string label; std::getline(lines, label);) {
      std::ranges::replace_if(
          label, [](char c) { return c == ' ' || c == ','; }, '_');
      labels.push_back(label.empty() ? "_" : label);
    }
    size_t count = labels.size();
    // One number stands for all axes.
    auto perAxis = [&](const std::string &name, long double usual) {
      std::vector<long double> values = numbers(name);
      values.resize(count, values.size() == 1 ? values[0] : usual);
      return values;
    };
    auto cell = perAxis(record + "gridSpacing", 1),
         unit = perAxis(record + "gridUnitSI", 1),
         offset = perAxis(record + "gridGlobalOffset", 0),
         position = perAxis(component + "/position", 0);
    if (text(record + "geometry") == "thetaMode")
      add("mode");
    for (size_t i = 0; i < count; ++i) {
      size_t d = text(record + "dataOrder") == "F" ? count - 1 - i : i;
      add(labels[d], (offset[d] + position[d] * cell[d]) * unit[d],
          cell[d] * unit[d]);
    }
  }

  void add(const std::string &label, long double first = 0,
           long double step = 1) {
    dimensions += (dimensions.empty() ? "" : " ") + label;
    origin.push_back(double(first));
    spacing.push_back(double(step));
  }

  std::string dimensions;
  std::vector<double> origin, spacing;
};

} // namespace ds
