// Stored structs are lists of their members, with no names. This spells out
// each position, so that moving one fails here, and not on a user's old logs. A
// new member goes at the end of its struct, and of its line in
// stored-layout.txt.

#include "runtime/journal/Log.h"
#include "runtime/journal/WindowPieces.h"
#include "runtime/plan/Graph.h"
#include "runtime/store/RankValues.h"
#include "runtime/support/Text.h"
#include "test/unit/Support.h"

#include <sstream>

namespace ds::test {
namespace {

/// What the compiler says a template's one argument is.
std::string argumentIn(std::string function) {
  function.erase(0, function.find(" = ") + 3);
  function.erase(function.find_first_of("];"));
  return function.starts_with("ds::") ? function.substr(4) : function;
}
template <class T>
std::string typeName() {
  return argumentIn(__PRETTY_FUNCTION__);
}
template <auto Value>
std::string enumeratorName() {
  std::string name = argumentIn(__PRETTY_FUNCTION__);
  return name.substr(name.rfind(':') + 1);
}

class LayoutWriter {
public:
  std::map<std::string, std::string> lines; ///< By type.

  template <class T>
  std::string describe() {
    if constexpr (std::is_enum_v<T>) {
      lines[typeName<T>()] =
          enumerators<T>(std::make_index_sequence<size_t(T::Last) + 1>());
      return typeName<T>();
    } else if constexpr (std::is_integral_v<T>) {
      return "integer";
    } else if constexpr (std::is_same_v<T, double>) {
      return "real";
    } else if constexpr (std::is_same_v<T, std::string> ||
                         std::is_same_v<T, Bytes>) {
      return "blob";
    } else if constexpr (wire::HasStoredForm<T>) {
      return describe<std::remove_cvref_t<decltype(T().stored())>>();
    } else if constexpr (wire::isA<T, std::vector>) {
      return "[" + describe<typename T::value_type>() + "]";
    } else if constexpr (wire::isA<T, std::optional>) {
      return describe<typename T::value_type>() + "?";
    } else if constexpr (wire::isA<T, std::variant>) {
      return "(" + join(describeAll(static_cast<T *>(nullptr)), " | ") + ")";
    } else {
      if constexpr (!std::is_empty_v<T>)
        if (lines.try_emplace(typeName<T>()).second)
          lines[typeName<T>()] = members<T>();
      return typeName<T>();
    }
  }

private:
  template <template <class...> class List, class... Types>
  std::vector<std::string> describeAll(List<Types...> *) {
    return {describe<std::remove_cvref_t<Types>>()...};
  }

  template <class T, size_t... Values>
  static std::string enumerators(std::index_sequence<Values...>) {
    return join({enumeratorName<T(Values)>()...});
  }

  template <class T>
  std::string members() {
    std::vector<std::string> all =
        describeAll(static_cast<decltype(T().members()) *>(nullptr));
    std::istringstream names{std::string(T::memberNames())};
    for (std::string name; std::string &each : all) {
      std::getline(names >> std::ws, name, ',');
      each.insert(0, name + " ");
    }
    return join(all);
  }
};

TEST(StoredLayout, IsAsPinned) {
  LayoutWriter writer;
  writer.describe<Block>();
  writer.describe<LogIndex>();
  writer.describe<Graph>();
  writer.describe<RankValue>();
  writer.describe<WindowPiece>();
  std::string notes = writer.describe<note::Note>();
  std::string found = "Note: " + notes + "\n";
  for (const auto &[type, line] : writer.lines)
    found.append(type).append(": ").append(line).append("\n");
  Expected<std::string> pinned = readFile(STORED_LAYOUT, 1 << 20);
  ASSERT_OK(pinned);
  EXPECT_EQ(found, *pinned);
}

} // namespace
} // namespace ds::test
