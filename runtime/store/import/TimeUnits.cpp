#include "runtime/store/import/TimeUnits.h"

#include "runtime/support/Lists.h"
#include "runtime/support/Text.h"

#include <map>
#include <regex>

namespace ds {
namespace {

std::string_view ofTime(const InputFile &step, std::string_view leaf) {
  const Attribute *found = step.attributes.find("time", leaf);
  return found ? found->text() : "";
}

/// By one of its names.
std::string_view calendarOf(const InputFile &step) {
  static const std::map<std::string_view, std::string_view> aliases = {
      {"", "standard"},
      {"gregorian", "standard"},
      {"365_day", "noleap"},
      {"366_day", "all_leap"}};
  std::string_view given = ofTime(step, "calendar");
  return aliases.contains(given) ? aliases.at(given) : given;
}

/// From a day that is the same for each date of that calendar.
std::optional<int64_t> dayNumber(std::string_view calendar, int64_t year,
                                 int64_t month, int64_t day) {
  if (month < 1 || month > 12)
    return std::nullopt;
  if (calendar == "360_day")
    return 360 * year + 30 * month + day;
  if (calendar == "standard")
    calendar = std::tuple(year, month, day) < std::tuple(1582, 10, 15)
                   ? "julian"
                   : "proleptic_gregorian";
  // Years begin with March, so that a leap day comes last.
  year += 400 - (month <= 2);
  int64_t plain = 365 * year + (153 * ((month + 9) % 12) + 2) / 5 + day;
  if (calendar == "noleap" || calendar == "all_leap")
    return plain + (calendar == "all_leap" ? year : 0);
  if (calendar == "proleptic_gregorian")
    return plain + year / 4 - year / 100 + year / 400;
  // So that 4 October 1582 is the day before the Gregorian 15 October.
  return calendar == "julian" ? std::optional(plain + year / 4 - 5)
                              : std::nullopt;
}

struct TimeScale {
  long double unit = 1, epoch = 0; ///< In seconds.

  static std::optional<TimeScale> of(const InputFile &step) {
    static const std::regex form(
        R"(\s*([a-z]+?)s? since (\d{1,6})-(\d\d?)-(\d\d?))"
        R"((?:[ T](\d\d?)(?::(\d\d?)(?::(\d\d?(?:\.\d{0,12})?))?)?)?)"
        R"(\s*(?:Z|UTC|\+00:?00)?\s*)");
    static const std::map<std::string, long double> units = {
        {"day", 86400},       {"hour", 3600},         {"minute", 60},
        {"second", 1},        {"millisecond", 1e-3L}, {"microsecond", 1e-6L},
        {"nanosecond", 1e-9L}};
    constexpr size_t longestText = 100;
    std::string text(ofTime(step, "units"));
    std::smatch parts;
    if (text.size() > longestText || !std::regex_match(text, parts, form) ||
        !units.contains(parts[1]))
      return std::nullopt;
    auto number = [&](size_t i) {
      return parts[i].matched ? std::stold(parts[i]) : 0;
    };
    std::optional<int64_t> day =
        dayNumber(calendarOf(step), int64_t(number(2)), int64_t(number(3)),
                  int64_t(number(4)));
    if (!day)
      return std::nullopt;
    return TimeScale{units.at(parts[1]), 86400.0L * *day + 3600 * number(5) +
                                             60 * number(6) + number(7)};
  }
};

} // namespace

Status adoptTimeUnits(InputFile &step, const InputFile &first) {
  std::string_view own = ofTime(step, "units"), wanted = ofTime(first, "units");
  bool isSameCalendar = calendarOf(step) == calendarOf(first);
  if (!step.attributes.find("time") || (own == wanted && isSameCalendar))
    return {};
  std::optional<TimeScale> from = TimeScale::of(step),
                           to = TimeScale::of(first);
  if (!from || !to || !isSameCalendar)
    return Error{"the times of " + quote(step.path.native()) + " (" +
                 quote(own) + ", calendar " + quote(calendarOf(step)) +
                 ") cannot be converted to those of " +
                 quote(first.path.native()) + " (" + quote(wanted) +
                 ", calendar " + quote(calendarOf(first)) + ")"};
  std::vector changed = {Attribute::ofText("time/units", wanted)};
  for (std::string_view name :
       {std::string_view("time"), ofTime(step, "bounds")})
    if (const Attribute *given = step.attributes.find(name))
      changed.push_back(Attribute::ofNumbers(
          given->name, transformed(given->numbers(), [&](double time) {
            return double((time * from->unit + (from->epoch - to->epoch)) /
                          to->unit);
          })));
  appendAll(changed, step.attributes.all());
  step.attributes = Attributes(std::move(changed));
  return {};
}

} // namespace ds
