#include "runtime/store/export/Geometry.h"

#include "runtime/store/Hdf5.h"
#include "runtime/support/Text.h"

#include <algorithm>

namespace ds {
namespace {

const StoredField *findRecords(const StepContents &step,
                               std::string_view name) {
  for (const StoredField *each : step.fields)
    if (each->kind == FieldKind::Records && each->field.name == name &&
        each->field.type != ScalarType::Char)
      return each;
  return nullptr;
}

/// The axes of a whole grid, but for their counts.
std::vector<GridAxis> frameOf(const StepContents &step, size_t dims) {
  auto origin = step.numbers("origin", dims);
  auto spacing = step.numbers("spacing", dims);
  auto uniform = step.numbers("spacing", 1);
  std::vector<GridAxis> axes;
  for (size_t d = 0; d < dims; ++d)
    axes.push_back({dims - d <= spaceDims ? std::string(1, "xyz"[dims - 1 - d])
                                          : "dim" + std::to_string(d),
                    origin ? (*origin)[d] : 0,
                    spacing   ? (*spacing)[d]
                    : uniform ? uniform->front()
                              : 1});
  return axes;
}

Expected<std::vector<Coordinate>>
coordinatesIn(const StepContents &step, const std::vector<std::string> &names) {
  std::vector<Coordinate> position;
  for (const std::string &name : names) {
    const StoredField *field = findRecords(step, name);
    if (!field)
      return Error{"it has no record field " + quote(name) +
                   " to take positions from"};
    uint32_t components = field->field.components;
    if (position.size() + components > spaceDims)
      return Error{"a position has at most 3 components, and " +
                   quote(join(names, ",")) + " has more"};
    for (uint32_t i = 0; i < components; ++i)
      position.push_back({field, i});
  }
  if (names.size() == 1 && names[0] == cellFieldName) {
    std::vector<GridAxis> axes = frameOf(step, position.size());
    for (Coordinate &each : position) {
      each.origin = axes[each.component].first;
      each.spacing = axes[each.component].spacing;
    }
    std::ranges::reverse(position);
  }
  return position;
}

} // namespace

std::optional<std::vector<double>> StepContents::numbers(std::string_view name,
                                                         size_t count) const {
  const Attribute *found = attributes.find(name);
  if (!found || found->type == ScalarType::Char || found->count() != count)
    return std::nullopt;
  std::vector<double> values(count);
  std::ranges::copy(found->value, reinterpret_cast<std::byte *>(values.data()));
  H5Tconvert(hdf5::typeFor(found->type), H5T_NATIVE_DOUBLE, count,
             values.data(), nullptr, H5P_DEFAULT);
  return values;
}

std::vector<Attribute> StepContents::markedAttributes() const {
  std::vector<Attribute> all = attributes.all();
  std::erase_if(all, [](const Attribute &each) {
    return each.name.find('/') != std::string::npos;
  });
  int64_t mark = complete;
  all.push_back({"complete", ScalarType::I64, copyBytes(&mark, sizeof(mark))});
  return all;
}

std::vector<GridAxis> StepContents::axesOf(const StoredField &grid) const {
  Cut cut = grid.cut;
  for (size_t d = 0; grid.cut.empty() && d < grid.shape.size(); ++d)
    cut.push_back({.count = grid.shape[d]});
  std::vector<GridAxis> axes = frameOf(*this, cut.size());
  size_t stored = 0;
  for (size_t d = 0; d < cut.size(); ++d) {
    axes[d].first += axes[d].spacing * double(cut[d].start);
    axes[d].spacing *= double(cut[d].step);
    axes[d].count = 1;
    if (!cut[d].dropped && stored < grid.shape.size()) {
      axes[d].count = grid.shape[stored];
      axes[d].stored = stored++;
    }
  }
  return axes;
}

Expected<std::vector<Coordinate>> StepContents::position() const {
  if (std::ranges::count(fields, FieldKind::Records, &StoredField::kind) == 0)
    return std::vector<Coordinate>();
  if (!positionFields.empty())
    return coordinatesIn(*this, positionFields);
  const std::vector<std::string> guesses[] = {{"position"},
                                              {"positions"},
                                              {"pos"},
                                              {"x", "y", "z"},
                                              {"x", "y"},
                                              {"x"},
                                              {std::string(cellFieldName)}};
  for (const std::vector<std::string> &names : guesses)
    if (auto guessed = coordinatesIn(*this, names))
      return guessed;
  return std::vector<Coordinate>();
}

} // namespace ds
