#include "runtime/model/Attributes.h"

#include "runtime/model/Paths.h"
#include "runtime/model/Ranges.h"
#include "runtime/support/Checksum.h"
#include "runtime/support/Lists.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <charconv>

namespace ds {

Attribute Attribute::ofText(std::string name, std::string_view text) {
  ByteSpan bytes = asBytes(text);
  return {std::move(name), ScalarType::Char, {bytes.begin(), bytes.end()}};
}

Attribute Attribute::ofNumbers(std::string name,
                               std::span<const double> numbers) {
  return {std::move(name), ScalarType::F64,
          copyBytes(numbers.data(), numbers.size_bytes())};
}

std::string_view Attribute::text() const {
  std::string_view padded(reinterpret_cast<const char *>(value.data()),
                          isText() ? value.size() : 0);
  return padded.substr(0,
                       padded.find_last_not_of(std::string_view(" \0", 2)) + 1);
}

std::vector<double> Attribute::numbers() const {
  std::vector<double> found;
  for (size_t i = 0; !isText() && i < count(); ++i)
    found.push_back(double(widen(numberAt(type, &value[i * sizeOf(type)]))));
  return found;
}

std::string Attribute::describeValue() const {
  constexpr size_t maxShown = 8, maxShownBytes = 200;
  if (isText())
    return quote(text().substr(0, maxShownBytes));
  std::vector<std::string> shown;
  for (size_t i = 0; i < std::min(count(), maxShown); ++i)
    std::visit(
        [&](auto number) {
          char digits[32];
          shown.emplace_back(
              digits, std::to_chars(digits, std::end(digits), number).ptr);
        },
        numberAt(type, &value[i * sizeOf(type)]));
  if (count() > maxShown)
    shown.emplace_back("...");
  return count() == 1 ? shown[0] : "[" + join(shown) + "]";
}

AttributeTable::AttributeTable(std::vector<Attribute> list) {
  std::vector<size_t> order = countTo(list.size());
  std::ranges::sort(order, [&](size_t a, size_t b) {
    return std::tie(list[a].name, a) < std::tie(list[b].name, b);
  });
  sorted.reserve(list.size());
  for (size_t i : order)
    if (sorted.empty() || sorted.back().name != list[i].name)
      sorted.push_back(std::move(list[i]));
  for (size_t i = 0; i < sorted.size(); ++i) {
    const auto &[name, type, value] = sorted[i];
    const uint64_t sums[] = {sum, checksum(asBytes(name)), uint64_t(type),
                             checksum(value)};
    sum = checksum(std::as_bytes(std::span(sums)));
    valueBytes += value.size();
    isSound &= checkAttributeName(name) && value.size() % sizeOf(type) == 0;
    if (parentOf(name).empty())
      continue;
    std::string_view leaf = leafOf(name);
    hasEncodings |= std::ranges::count(encodingAttributes, leaf) > 0;
    if (leaf == "value")
      values.push_back(i);
    else if (leaf == "dimensions")
      dimensions.push_back(i);
    else if (leaf == "static")
      statics.push_back(i);
  }
}

const Attribute *AttributeTable::find(std::string_view name) const {
  auto found =
      std::ranges::lower_bound(sorted, name, {}, [](const Attribute &each) {
        return std::string_view(each.name);
      });
  return found != sorted.end() && found->name == name ? &*found : nullptr;
}

Attributes::Attributes(std::vector<Attribute> list) {
  if (!list.empty())
    changing = AttributeTable(std::move(list));
}

const Attribute *Attributes::find(std::string_view name) const {
  const Attribute *found = changing->find(name);
  return found ? found : lasting->find(name);
}

const Attribute *Attributes::find(std::string_view owner,
                                  std::string_view name) const {
  return find(childOf(owner, name));
}

const Attribute *Attributes::nearest(std::string_view field,
                                     std::string_view name) const {
  for (; !field.empty(); field = parentOf(field))
    if (const Attribute *found = find(field, name))
      return found;
  return nullptr;
}

std::vector<Attribute> Attributes::all() const {
  std::vector<Attribute> both;
  std::ranges::set_union(changing->sorted, lasting->sorted,
                         std::back_inserter(both), {}, &Attribute::name,
                         &Attribute::name);
  return both;
}

std::vector<const Attribute *>
Attributes::listed(std::vector<size_t> AttributeTable::*index) const {
  std::vector<const Attribute *> found;
  for (const AttributeTable *table : {&*changing, &*lasting})
    for (size_t place : table->*index)
      found.push_back(&table->sorted[place]);
  return found;
}

} // namespace ds
