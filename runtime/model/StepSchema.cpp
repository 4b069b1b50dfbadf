#include "runtime/model/StepSchema.h"

#include "runtime/model/Paths.h"
#include "runtime/model/Validation.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <set>

namespace ds {
namespace {

Space gridSpace(const Shape &shape) {
  auto few = [&](int64_t extent) {
    return shape.size() > 1 && extent <= maxAxisComponents ? uint32_t(extent)
                                                           : 0;
  };
  return {.dims = uint32_t(shape.size()),
          .isWide = std::ranges::max(shape) > INT32_MAX,
          .firstExtent = few(shape.front()),
          .lastExtent = few(shape.back())};
}

/// The dimensions in which `shape` is longer, if none differs by more than 1.
uint32_t staggeredAgainst(const Shape &shape, const Shape &other) {
  uint32_t longer = 0;
  for (size_t d = 0; d < shape.size(); ++d) {
    if (shape.size() != other.size() || std::abs(shape[d] - other[d]) > 1)
      return 0;
    longer |= uint32_t(shape[d] > other[d]) << d;
  }
  return longer;
}

} // namespace

StepSchema StepSchema::ofRecords(const std::vector<Field> &fields,
                                 uint64_t count, const std::string &group) {
  StepSchema schema;
  schema.fields = fields;
  schema.setNumbers.assign(fields.size(),
                           schema.place(Domain::ofLength(count, group)));
  return schema;
}

uint32_t StepSchema::place(const Domain &set) {
  if (set.group == "") {
    ungrouped.patches = set.patches;
    return 0;
  }
  // Fields that share a set are usually put one after another.
  auto known =
      std::find_if(sets.rbegin(), sets.rend(), [&](const Domain &each) {
        return set.group ? each.group == set.group : each == set;
      });
  if (known == sets.rend()) {
    sets.push_back(set);
    return sets.size();
  }
  if (set.group)
    known->patches = set.patches;
  return sets.rend() - known;
}

void StepSchema::add(Field field, const Domain &set) {
  if (uint32_t number = place(set); number > 0) {
    setNumbers.resize(fields.size());
    setNumbers.push_back(number);
  }
  fields.push_back(std::move(field));
}

/// Only a grid's first patch is worth comparing. From its second on, it has a
/// set of its own.
void StepSchema::addPatch(size_t field, Patch patch) {
  if (setOf(field).patches.size() < 2) {
    sets.push_back(Domain(setOf(field)));
    setNumbers[field] = sets.size();
  }
  sets[setNumbers[field] - 1].patches.push_back(std::move(patch));
}

std::optional<size_t> StepSchema::find(std::string_view name) const {
  auto found = std::ranges::find(fields, name, &Field::name);
  return found == fields.end() ? std::nullopt
                               : std::optional<size_t>(found - fields.begin());
}

const Domain *StepSchema::recordsOf(std::string_view group) const {
  if (group.empty())
    return &ungrouped;
  auto found = std::ranges::find_if(
      sets, [&](const Domain &each) { return each.group == group; });
  return found == sets.end() ? nullptr : &*found;
}

uint64_t StepSchema::records() const {
  uint64_t total = ungrouped.ownedCells();
  for (const Domain &set : sets)
    total += set.group ? set.ownedCells() : 0;
  return total;
}

bool StepSchema::has(FieldKind kind) const {
  for (size_t i = 0; i < fields.size(); ++i)
    if (setOf(i).kind() == kind)
      return true;
  return false;
}

bool StepSchema::hasGroup(std::string_view group) const {
  return std::ranges::any_of(fields, [&](const Field &field) {
    return isWithin(parentOf(field.name), group);
  });
}

/// Grids that line up share a space, whatever their ghosts. Arrays never do,
/// since their lengths may be equal in one step and not in the next.
Layout StepSchema::plainLayout() const {
  Layout layout;
  layout.reserve(fields.size());
  std::vector<const Domain *> spaces = {&ungrouped};
  for (size_t i = 0; i < fields.size(); ++i) {
    const Domain &set = setOf(i);
    auto known = std::ranges::find_if(spaces, [&](const Domain *other) {
      return (other == &set && set.kind() != FieldKind::Array) ||
             (set.isGrid() && other->linesUpWith(set));
    });
    Space space = set.isGrid() ? gridSpace(set.shape) : Space();
    space.number = known - spaces.begin();
    space.isGroup = set.group && space.number > 0;
    if (known == spaces.end())
      spaces.push_back(&set);
    layout.push_back({fields[i], fields[i].recordBytes(), space});
  }
  std::vector<uint32_t> staggered(spaces.size() > 2 ? spaces.size() : 0);
  for (size_t i = 0; i < staggered.size(); ++i)
    for (size_t k = 0; spaces[i]->isGrid() && k < spaces.size(); ++k)
      staggered[i] |= staggeredAgainst(spaces[i]->shape, spaces[k]->shape);
  for (size_t i = 0; !staggered.empty() && i < layout.size(); ++i)
    layout[i].space.staggered = staggered[layout[i].space.number];
  return layout;
}

uint64_t StepSchema::sizeBytes() const {
  uint64_t total = 0;
  for (size_t i = 0; i < fields.size(); ++i)
    total += columnBytes(i);
  return total;
}

uint64_t StepSchema::ownedBytes() const {
  uint64_t total = 0;
  for (size_t i = 0; i < fields.size(); ++i)
    total += setOf(i).ownedCells() * fields[i].recordBytes();
  return total;
}

uint64_t StepSchema::heapBytes() const {
  uint64_t total = fields.size() * sizeof(Field);
  for (const Domain &set : sets)
    total += ds::heapBytes(set);
  return total;
}

bool StepSchema::isValid(uint64_t &bytesLeft) const {
  std::vector<std::string_view> names;
  for (const Field &field : fields)
    names.push_back(field.name);
  std::ranges::sort(names);
  if (std::ranges::adjacent_find(names) != names.end() || !areValid(fields) ||
      !ds::isValid(ungrouped) || !areValid(sets) ||
      std::ranges::any_of(
          setNumbers, [&](uint32_t number) { return number > sets.size(); }))
    return false;
  for (size_t i = 0; i < fields.size(); ++i) {
    if (setOf(i).cellsInMemory() >
        std::min(maxColumnBytes, bytesLeft) / fields[i].recordBytes())
      return false;
    bytesLeft -= columnBytes(i);
  }
  return true;
}

std::string describeMissingGroup(const std::string &group,
                                 const std::vector<Field> &fields) {
  std::set<std::string> groups;
  for (const Field &field : fields)
    groups.emplace(groupOf(field.name));
  groups.erase("");
  std::vector<std::string> names(groups.begin(), groups.end());
  return "there is no group " + quote(group) + " (" +
         (names.empty() ? "no field has a '/' in its name"
                        : "the groups are " + join(names)) +
         ")" + didYouMean(group, names);
}

uint64_t heapBytes(const Domain &set) {
  return set.patches.size() * (sizeof(Patch) + set.shape.size() * sizeof(Axis));
}

bool isValid(const Domain &set) {
  if (set.shape.size() > maxDims || !set.validate(maxColumnBytes))
    return false;
  if (set.kind() != FieldKind::Grid)
    return set == Domain::ofLength(set.ownedCells(), set.group);
  return std::ranges::none_of(
      set.patches, [](const Patch &patch) { return ownedCells(patch) == 0; });
}

} // namespace ds
