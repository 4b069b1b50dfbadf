// The attributes that an export has still to write, and the names that it has
// still free.
#pragma once

#include "runtime/store/export/Quantities.h"

#include <map>

namespace ds {

/// Hands out the names in one group, where two things may want the same.
class Names {
public:
  /// `wanted` if it is free, else with _2, _3 and so on.
  std::string take(const std::string &wanted) {
    std::string name = wanted;
    for (int number = 2; !taken.insert(name).second; ++number)
      name = wanted + "_" + std::to_string(number);
    return name;
  }

private:
  std::set<std::string> taken;
};

/// With '_' for each '/'.
std::string flatName(std::string_view path);

/// Each is taken once, so that what no variable has claimed is left at the end.
class CarriedAttributes {
public:
  /// The step's, and `complete`; but not those that say where grids lie, since
  /// each format has its own way for that.
  explicit CarriedAttributes(const StepContents &step);

  /// Those that `owner` itself has, by their own names.
  std::vector<Attribute> take(std::string_view owner);
  /// Those that are anywhere below it, by their flat names from there.
  std::vector<Attribute> takeBelow(std::string_view owner);
  void drop(std::string_view owner, std::span<const std::string_view> leaves);

  /// For a format that does not know openPMD's geometry.
  void dropMeshGeometry(const StepContents &step);
  /// For a component that is written as `written`: drops what says how it was
  /// stored, unless that is still so.
  void dropDecoded(const Component &component, const Column &written,
                   bool isInSiUnits);

private:
  std::vector<Attribute> extract(std::string_view owner, bool isDeep);

  std::map<std::string, Attribute, std::less<>> left;
};

} // namespace ds
