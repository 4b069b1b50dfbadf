#include "runtime/store/import/ValidRange.h"

#include "runtime/model/Scalars.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>

namespace ds {
namespace {

const Attribute *ownAttribute(const NetCdfFile::Variable &variable,
                              std::string_view name) {
  auto found = std::ranges::find(variable.attributes, name, &Attribute::name);
  return found == variable.attributes.end() ? nullptr : &*found;
}

struct ValidRange {
  double least = -HUGE_VAL, most = HUGE_VAL;

  bool excludes(double value) const { return value < least || value > most; }
};

bool canHold(ScalarType type, double limit) {
  return withType(type, [&]<class T>(T) {
    if constexpr (std::is_integral_v<T>)
      return limit >= double(std::numeric_limits<T>::min()) &&
             limit <= double(std::numeric_limits<T>::max());
    else
      return true;
  });
}

std::optional<ValidRange> validRangeOf(const NetCdfFile::Variable &variable) {
  // Longitudes often run past the range that they claim.
  if (variable.isAuxiliary)
    return std::nullopt;
  bool isPacked = ownAttribute(variable, "scale_factor") ||
                  ownAttribute(variable, "add_offset");
  auto numbersOf = [&](std::string_view name) {
    const Attribute *given = ownAttribute(variable, name);
    // Against CF, some packed files give reals in the unpacked units.
    if (!given || !variable.type ||
        (isPacked && isFloat(given->type) && !isFloat(*variable.type)))
      return std::vector<double>();
    std::vector<double> numbers = given->numbers();
    // Older files give 0 to 255 for bytes that are meant as unsigned.
    if (!std::ranges::all_of(numbers, std::bind_front(canHold, *variable.type)))
      return std::vector<double>();
    for (double &each : numbers)
      each = variable.type == ScalarType::F32 ? float(each) : each;
    return numbers;
  };
  std::vector<double> both = numbersOf("valid_range"),
                      least = numbersOf("valid_min"),
                      most = numbersOf("valid_max");
  if (both.size() == 2)
    return both[0] <= both[1] ? std::optional(ValidRange{both[0], both[1]})
                              : std::nullopt;
  if (least.size() != 1 && most.size() != 1)
    return std::nullopt;
  return ValidRange{least.size() == 1 ? least[0] : -HUGE_VAL,
                    most.size() == 1 ? most[0] : HUGE_VAL};
}

} // namespace

Bytes invalidValueOf(const NetCdfFile::Variable &variable) {
  std::optional<ValidRange> range = validRangeOf(variable);
  if (!range)
    return {};
  return withType(*variable.type, [&]<class T>(T) {
    if constexpr (std::is_integral_v<T>)
      for (T value :
           {std::numeric_limits<T>::max(), std::numeric_limits<T>::min()})
        if (range->excludes(double(value)))
          return copyBytes(&value, sizeof(value));
    return Bytes();
  });
}

void fillInvalid(const NetCdfFile::Variable &variable,
                 std::span<std::byte> values) {
  std::optional<ValidRange> range = validRangeOf(variable);
  const Attribute *fill = ownAttribute(variable, "_FillValue");
  if (!range || !fill || fill->type != variable.type || fill->count() != 1)
    return;
  withType(fill->type, [&]<class T>(T) {
    for (size_t i = 0; i < values.size() / sizeof(T); ++i)
      if (range->excludes(double(load<T>(values.data(), i))))
        std::memcpy(&values[i * sizeof(T)], fill->value.data(), sizeof(T));
  });
}

} // namespace ds
