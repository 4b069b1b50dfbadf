// A netCDF file's description and values, through the netCDF library. That is
// loaded on demand, since it brings some forty more.
#pragma once

#include "runtime/model/Attributes.h"
#include "runtime/model/Grid.h"
#include "runtime/support/Files.h"

#include <map>

namespace ds {

class NetCdfFile {
public:
  /// Names have their groups before them, as in "ocean/T".
  struct Dimension {
    std::string name;
    int64_t length = 0;
    bool isUnlimited = false;
  };
  struct Variable {
    std::string name;
    int group = 0, id = 0;
    std::optional<ScalarType> type; ///< Absent unless it is numbers.
    std::vector<int> dimensions;
    std::vector<Attribute> attributes; ///< By their own names.
    /// Another names it among its `coordinates` or `bounds`.
    bool isAuxiliary = false;

    /// Empty if there is none.
    std::string_view text(std::string_view attribute) const;
  };

  static Expected<std::unique_ptr<NetCdfFile>> open(const Path &path);
  NetCdfFile(const NetCdfFile &) = delete;
  NetCdfFile &operator=(const NetCdfFile &) = delete;
  ~NetCdfFile();

  /// As stored. `box` has every dimension.
  Status read(const Variable &variable, const Patch &box, std::byte *to) const;

  const Path path;
  std::map<int, Dimension> dimensions;
  std::map<std::string, Variable> variables;
  std::vector<Attribute> attributes; ///< Of the groups.

private:
  explicit NetCdfFile(Path path) : path(std::move(path)) {}

  void describeGroup(int group, const std::string &owner);
  std::vector<Attribute> attributesOf(int group, int variable);
  Status checkLength() const;
  bool check(int code);

  int id = -1, firstFailure = 0;
};

} // namespace ds
