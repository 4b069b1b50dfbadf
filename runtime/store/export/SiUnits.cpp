#include "runtime/store/export/SiUnits.h"

#include <algorithm>
#include <charconv>

namespace ds {
namespace {

struct Unit {
  std::string_view symbol;
  UnitDimension dimension;
};

constexpr Unit units[] = {{"m", {1}},
                          {"kg", {0, 1}},
                          {"s", {0, 0, 1}},
                          {"A", {0, 0, 0, 1}},
                          {"K", {0, 0, 0, 0, 1}},
                          {"mol", {0, 0, 0, 0, 0, 1}},
                          {"cd", {0, 0, 0, 0, 0, 0, 1}},
                          {"Hz", {0, 0, -1}},
                          {"N", {1, 1, -2}},
                          {"Pa", {-1, 1, -2}},
                          {"J", {2, 1, -2}},
                          {"W", {2, 1, -3}},
                          {"C", {0, 0, 1, 1}},
                          {"V", {2, 1, -3, -1}},
                          {"T", {0, 1, -2, -1}},
                          {"1", {}}};

} // namespace

std::optional<UnitDimension> dimensionOf(std::string_view text) {
  auto skip = [&](std::string_view characters) {
    std::string_view skipped =
        text.substr(0, text.find_first_not_of(characters));
    text.remove_prefix(skipped.size());
    return skipped;
  };
  UnitDimension total{};
  while (!text.empty()) {
    int sign = skip(" .*/").find('/') == std::string_view::npos ? 1 : -1;
    std::string_view symbol =
        text.substr(0, text.find_first_of(" .*/^-0123456789", 1));
    const Unit *unit = std::ranges::find(units, symbol, &Unit::symbol);
    if (unit == std::end(units))
      return std::nullopt;
    text.remove_prefix(symbol.size());
    if (text.starts_with('^') || text.starts_with("**"))
      skip("^*");
    int power = 1;
    std::string_view digits = skip("-0123456789");
    if (!digits.empty() &&
        (symbol == "1" ||
         std::from_chars(digits.begin(), digits.end(), power).ptr !=
             digits.end()))
      return std::nullopt;
    for (size_t i = 0; i < total.size(); ++i)
      total[i] += unit->dimension[i] * sign * power;
  }
  return total;
}

} // namespace ds
