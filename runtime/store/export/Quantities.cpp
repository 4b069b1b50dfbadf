#include "runtime/store/export/Quantities.h"

#include "runtime/model/Encoding.h"
#include "runtime/model/Paths.h"
#include "runtime/support/Lists.h"
#include "runtime/support/Text.h"

#include <algorithm>

namespace ds {
namespace {

using FieldNames = std::vector<std::string>;

std::string componentLabel(size_t component, size_t components) {
  return components <= spaceDims ? std::string(1, "xyz"[component])
                                 : std::to_string(component);
}

bool isAxisLabel(std::string_view label) {
  return label.size() == 1 && label.find_first_of("xyzrt") == 0;
}

class Sorter {
public:
  explicit Sorter(const StepContents &step) : step(step), geometry(step) {}

  Expected<Quantities> sort() && {
    for (const StoredField *field : step.fields)
      addField(*field);
    for (const Attribute *value :
         step.attributes.listed(&AttributeTable::values))
      if (std::optional<Field> constant = constantField(*value))
        addConstant(constant->name);
    for (Quantity &quantity : sorted.others)
      order(quantity);
    std::optional<Error> refusal;
    bool isNamed = step.positionFields.empty();
    for (Species &species : sorted.species) {
      std::ranges::for_each(species.quantities, order);
      Status named = place(species, step.positionFields);
      isNamed |= bool(named);
      if (!named)
        refusal = named.error();
      if (species.position.empty())
        guessPosition(species);
    }
    if (!isNamed && refusal)
      return *refusal;
    return std::move(sorted);
  }

private:
  static void order(Quantity &quantity) {
    if (quantity.isGroup())
      std::ranges::sort(quantity.components, {}, &Component::label);
  }

  /// An operator's output has no `unitSI`, and so is no part of a record.
  bool isComponent(std::string_view path, std::string_view group) const {
    std::string_view parent = parentOf(path);
    return !parent.empty() && parent != group &&
           (isAxisLabel(leafOf(path)) ||
            (step.attributes.find(parent, "unitDimension") &&
             step.attributes.find(path, "unitSI")));
  }

  /// Null if there is none.
  Species *speciesOf(std::string_view group) {
    auto found = std::ranges::find(sorted.species, group, &Species::group);
    return found == sorted.species.end() ? nullptr : &*found;
  }

  static void addToVector(std::vector<Quantity> &list, FieldKind kind,
                          Component component) {
    std::string path(parentOf(component.path));
    auto vector = std::ranges::find_if(list, [&](const Quantity &each) {
      return each.path == path && each.kind == kind;
    });
    if (vector == list.end())
      vector = list.insert(vector, {path, kind});
    component.label = leafOf(component.path);
    vector->components.push_back(std::move(component));
  }

  void addField(const StoredField &field) {
    const std::string &name = field.field.name;
    bool isCoordinates = geometry.isCoordinates(field);
    Quantity whole{name, isCoordinates ? FieldKind::Array : field.kind};
    GridFrame frame;
    if (whole.kind == FieldKind::Grid) {
      Expected<GridFrame> found = geometry.frameOf(field);
      if (!found)
        return sorted.unplaced.push_back(found.error());
      frame = std::move(*found);
    }
    size_t count = frame.componentDim ? field.shape[*frame.componentDim]
                                      : field.field.components;
    for (uint32_t i = 0; i < count; ++i)
      whole.components.push_back({name,
                                  {&field, i, frame.componentDim},
                                  count == 1 ? "" : componentLabel(i, count),
                                  frame.axes});

    std::vector<Quantity> *list = &sorted.others;
    std::string group;
    if (whole.kind == FieldKind::Records) {
      group = field.group.value_or("");
      Species *species = speciesOf(group);
      list = &(species ? *species : sorted.species.emplace_back(group, &field))
                  .quantities;
    }
    if (count == 1 && !frame.componentDim && !isCoordinates &&
        isComponent(name, group))
      addToVector(*list, whole.kind, std::move(whole.components[0]));
    else
      list->push_back(std::move(whole));
  }

  /// One that is on no records and no grid stays an attribute.
  void addConstant(const std::string &path) {
    if (isParticlePatch(path) ||
        std::ranges::any_of(step.fields, [&](const StoredField *field) {
          return isWithin(field->field.name, path);
        }))
      return;
    Component constant{path, *step.column(path)};
    auto vector =
        std::ranges::find(sorted.others, parentOf(path), &Quantity::path);
    Species *species = speciesOf(groupOf(path));
    std::vector<Quantity> *list = &sorted.others;
    FieldKind kind = FieldKind::Grid;
    if (vector != sorted.others.end() && vector->isGroup()) {
      kind = vector->kind;
      constant.axes = vector->components[0].axes;
    } else if (!step.attributes.find(path, "shape") ||
               !step.attributes.nearest(path, "gridSpacing")) {
      if (!species)
        return;
      list = &species->quantities;
      kind = FieldKind::Records;
    }
    if (isComponent(path, kind == FieldKind::Records ? groupOf(path) : ""))
      addToVector(*list, kind, std::move(constant));
    else
      list->push_back({path, kind, {std::move(constant)}});
  }

  /// Names may have the group's name before them, or not.
  Status place(Species &species, const FieldNames &names) const {
    std::vector<Component> position;
    for (const std::string &name : names) {
      const Quantity *quantity = species.find(species.shortName(name));
      const StoredField *field = quantity ? quantity->field() : nullptr;
      if (!quantity || (field && field->field.type == ScalarType::Char))
        return Error{"it has no record field " + quote(name) +
                     " to take positions from"};
      appendAll(position, quantity->components);
      if (position.size() > spaceDims)
        return Error{"a position has at most 3 components, and " +
                     quote(join(names, ",")) + " has more"};
      if (names.size() == 1 && leafOf(name) == cellFieldName && field)
        return placeInCells(species, *field);
    }
    for (size_t i = 0; i < position.size(); ++i)
      if (names.size() > 1 || position[i].label.empty())
        position[i].label = componentLabel(i, position.size());
    species.position = std::move(position);
    return {};
  }

  Status placeInCells(Species &species, const StoredField &cell) const {
    Expected<std::vector<Column>> places = geometry.placesOf(cell);
    if (!places)
      return places.error();
    for (size_t i = 0; i < places->size(); ++i)
      if ((*places)[i].field)
        species.position.push_back(
            {"", (*places)[i], componentLabel(i, spaceDims)});
    return {};
  }

  void guessPosition(Species &species) const {
    const std::string cell(cellFieldName);
    std::vector<FieldNames> guesses = {{"position"}, {"positions"}, {"pos"}};
    // `E/x` is no position, in the cells that were taken from the grids of `E`.
    if (species.group.empty() || !species.find(cell))
      appendAll(guesses, {{"x", "y", "z"}, {"x", "y"}, {"x"}});
    guesses.push_back({cell});
    for (const FieldNames &names : guesses)
      if (place(species, names))
        return;
  }

  const StepContents &step;
  const Geometry geometry;
  Quantities sorted;
};

} // namespace

const StoredField *Quantity::field() const {
  for (const Component &component : components)
    if (component.stored.field)
      return component.stored.field;
  return nullptr;
}

std::string Species::shortName(std::string_view path) const {
  return std::string(!group.empty() && groupOf(path) == group
                         ? path.substr(group.size() + 1)
                         : path);
}

const Quantity *Species::find(std::string_view name) const {
  auto found = std::ranges::find_if(quantities, [&](const Quantity &each) {
    return shortName(each.path) == name;
  });
  return found == quantities.end() ? nullptr : &*found;
}

Expected<Quantities> Quantities::of(const StepContents &step) {
  return Sorter(step).sort();
}

std::vector<Column> positionColumns(const StepContents &step,
                                    const Species &species) {
  std::vector<Column> columns(spaceDims);
  for (size_t i = 0; i < species.position.size(); ++i) {
    const Component &each = species.position[i];
    size_t named = std::string_view("xyz").find(each.label);
    columns[named < spaceDims ? named : i] =
        each.path.empty() ? each.stored : step.meaning(each.stored, each.path);
  }
  return columns;
}

std::string noPositions(const Species &species) {
  return species.group.empty()
             ? "no field gives the records' positions"
             : "no field gives the positions of " + quote(species.group);
}

bool isInPosition(const StepContents &step, const Quantity &quantity) {
  return leafOf(quantity.path) == "positionOffset" && quantity.isGroup() &&
         std::ranges::all_of(quantity.components, [&](const Component &each) {
           std::string position = childOf(
               childOf(parentOf(quantity.path), "position"), each.label);
           return step.column(position) &&
                  step.attributes.find(position, "unitSI");
         });
}

bool isParticlePatch(std::string_view path) {
  return !groupOf(path).empty() &&
         isWithin(path, childOf(groupOf(path), "particlePatches"));
}

} // namespace ds
