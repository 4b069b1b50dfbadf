#include "runtime/store/write/FileAttributes.h"

#include "runtime/model/Axes.h"
#include "runtime/model/Encoding.h"
#include "runtime/model/Paths.h"
#include "runtime/support/Lists.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <map>
#include <set>

namespace ds {
namespace {

bool isUnderstood(std::string_view name) {
  std::string_view leaf = leafOf(name);
  return !parentOf(name).empty() &&
         (std::ranges::count(encodingAttributes, leaf) > 0 || leaf == "units" ||
          leaf == "dimensions" || leaf == "origin" || leaf == "spacing" ||
          leaf == "value");
}

/// Gives a sliced grid the geometry of the cells that it has. What `cut` was
/// taken from goes by names with "uncut_" before them.
class SlicedGeometry {
public:
  SlicedGeometry(const Attributes &given, const StoredField &grid)
      : given(given), name(grid.field.name), cut(grid.cut) {
    for (size_t d = 0; d < cut.size(); ++d)
      if (!cut[d].dropped)
        kept.push_back(d);
    // A single cell stays a grid.
    if (kept.empty())
      kept = {0};
  }

  void addTo(std::vector<Attribute> &list) const {
    if (const Attribute *source = uncut("dimensions"))
      if (AxisNames axes = splitAxisNames(source->text());
          axes.size() == cut.size())
        replace(list, *source,
                Attribute::ofText("dimensions", join(pick(axes), " ")));
    const Attribute *origin = uncut("origin"), *spacing = uncut("spacing");
    if (!origin && !spacing)
      return;
    std::vector<double> first = perAxis(origin, "origin", 0),
                        step = perAxis(spacing, "spacing", 1);
    Attribute wholeOrigin = Attribute::ofNumbers("", first),
              wholeSpacing = Attribute::ofNumbers("", step);
    for (size_t d = 0; d < cut.size(); ++d) {
      first[d] += step[d] * double(cut[d].start);
      step[d] *= double(cut[d].step);
    }
    replace(list, wholeOrigin, Attribute::ofNumbers("origin", pick(first)));
    replace(list, wholeSpacing, Attribute::ofNumbers("spacing", pick(step)));
  }

private:
  /// Null unless the grid or a group has it.
  const Attribute *uncut(const std::string &leaf) const {
    const Attribute *found = given.find(name, "uncut_" + leaf);
    found = found ? found : given.nearest(name, leaf);
    return found && found->isText() == (leaf == "dimensions") ? found : nullptr;
  }

  std::vector<double> perAxis(const Attribute *own, const char *leaf,
                              double usual) const {
    for (const Attribute *source : {own, given.find(leaf)}) {
      std::vector<double> values =
          source ? source->numbers() : std::vector<double>();
      if (values.size() == 1 && leaf == std::string_view("spacing"))
        values.resize(cut.size(), values[0]);
      if (!values.empty() && values.size() + 1 == cut.size())
        if (std::optional<size_t> place = componentPlace())
          values.insert(values.begin() + ptrdiff_t(*place), usual);
      if (values.size() == cut.size())
        return values;
    }
    return std::vector(cut.size(), usual);
  }

  /// The axis that is so named, or else the shorter outer one that is whole.
  std::optional<size_t> componentPlace() const {
    if (const Attribute *named = uncut("dimensions")) {
      AxisNames axes = splitAxisNames(named->text());
      if (auto found = std::ranges::find(axes, componentAxis);
          found != axes.end() && axes.size() == cut.size())
        return found - axes.begin();
    }
    size_t last = cut.size() - 1,
           shorter = cut[0].count < cut[last].count ? 0 : last;
    for (size_t d : {shorter, last - shorter})
      if (cut[d] == CutAxis{.count = cut[d].count} &&
          cut[d].count <= maxAxisComponents)
        return d;
    return std::nullopt;
  }

  template <class T>
  std::vector<T> pick(const std::vector<T> &all) const {
    return transformed(kept, [&](size_t d) { return all[d]; });
  }

  void replace(std::vector<Attribute> &list, Attribute whole,
               Attribute sliced) const {
    whole.name = childOf(name, "uncut_" + sliced.name);
    sliced.name = childOf(name, sliced.name);
    list.push_back(std::move(whole));
    list.push_back(std::move(sliced));
  }

  const Attributes &given;
  const std::string &name;
  const Cut &cut;
  std::vector<size_t> kept;
};

/// netCDF demands that `_FillValue` have its dataset's type.
Attribute asStored(Attribute attribute, const StoredField *field) {
  if (!field || attribute.name != "_FillValue" || attribute.count() != 1 ||
      attribute.type == field->field.type)
    return attribute;
  Attributes alone{
      {field->field.name + "/_FillValue", attribute.type, attribute.value}};
  if (Bytes fill = missingValues(alone, field->field); !fill.empty())
    return {attribute.name, field->field.type, std::move(fill)};
  return attribute;
}

} // namespace

RankAttributes::RankAttributes(const ServiceStep &step) : step(step) {
  std::map<std::string_view, std::pair<const Attribute *, int32_t>> first;
  std::set<uint64_t> tables;
  std::set<std::string> differing;
  const FieldChanges *last = nullptr;
  for (const BlockRef &block : step.blocks) {
    if (const FieldChanges &own = *block->outputOf(*step.service)->changes;
        !last || own != *last)
      changes.add(*(last = &own));
    // Ranks mostly have the same.
    for (const AttributeTable *table :
         {&*block->attributes.changing, &*block->attributes.lasting}) {
      if (!tables.insert(table->sum).second)
        continue;
      for (const Attribute &own : table->sorted) {
        auto [other, rank] =
            first.try_emplace(own.name, &own, block->rank).first->second;
        if (*other == own)
          continue;
        differing.insert(own.name);
        if (isUnderstood(own.name) && agreement)
          agreement =
              Error{"ranks disagree on the attribute " + quote(own.name) +
                    ": rank " + std::to_string(block->rank) + " has " +
                    own.describeValue() + ", but rank " + std::to_string(rank) +
                    " has " + other->describeValue()};
      }
    }
  }
  merged = Attributes(
      transformed(first, [](const auto &each) { return *each.second.first; }));
  unlike = {differing.begin(), differing.end()};
}

const Block &RankAttributes::firstWith(const std::string &name) const {
  return **std::ranges::find_if(step.blocks, [&](const BlockRef &block) {
    return block->attributes.find(name) != nullptr;
  });
}

/// A rank that lacks one has taken missing or packed values for plain ones.
Status RankAttributes::checkEncodings(const Block &block) const {
  const Part &part = *block.outputOf(*step.service);
  std::vector<std::string> used = part.changes->read;
  for (size_t i = 0; i < part.fields.size(); ++i)
    if (part.columnBytes(i) > 0 &&
        std::ranges::count(part.changes->made, part.fields[i].name) == 0)
      used.push_back(part.fields[i].name);
  for (const std::string &field : used)
    for (std::string_view leaf : encodingAttributes)
      if (const Attribute *others = merged.find(field, leaf);
          others && !block.attributes.find(others->name) &&
          !(leaf == "unitSI" && others->numbers() == std::vector{1.0}))
        return Error{"ranks disagree on the attribute " + quote(others->name) +
                     ": rank " + std::to_string(firstWith(others->name).rank) +
                     " has " + others->describeValue() + ", but rank " +
                     std::to_string(block.rank) +
                     " has none; every rank that puts " + quote(field) +
                     " must put it"};
  return {};
}

Status RankAttributes::check() const {
  Status sound = agreement;
  for (const BlockRef &block : step.blocks)
    if (sound && merged.hasEncodings() &&
        (block->inputBytes > 0 ||
         block->outputOf(*step.service)->sizeBytes() > 0))
      sound = checkEncodings(*block);
  return sound;
}

Attributes
RankAttributes::storedWith(const std::vector<AssembledField> &fields) const {
  Attributes given =
      changes.applyTo(merged, transformed(fields, &StoredField::field));
  std::vector<Attribute> list;
  for (const StoredField &field : fields)
    if (!field.cut.empty())
      SlicedGeometry(given, field).addTo(list);
  if (list.empty())
    return given;
  appendAll(list, given.all());
  return Attributes(std::move(list));
}

Status checkAttributes(const Attributes &attributes,
                       const std::vector<AssembledField> &fields) {
  for (const StoredField &each : fields) {
    if (Expected<Encoding> encoding = encodingOf(attributes, each.field);
        !encoding)
      return encoding.error();
    if (Status fits =
            each.kind == FieldKind::Grid
                ? checkGeometry(attributes, each.field.name, each.shape)
                : Status();
        !fits)
      return fits;
  }
  return {};
}

void writeAttributes(hid_t root, const Attributes &attributes,
                     const std::vector<AssembledField> &fields,
                     const std::function<bool(const StoredField *)> &isHere) {
  std::map<std::string_view, const StoredField *> objects = {{"", nullptr}};
  for (const StoredField &field : fields)
    for (std::string_view path = field.field.name;
         !path.empty() && !field.isInternal(); path = parentOf(path))
      objects[path] = path == field.field.name ? &field : nullptr;
  std::map<std::string_view, std::vector<Attribute>> byOwner;
  for (Attribute &attribute : attributes.all()) {
    std::string_view owner = parentOf(attribute.name);
    while (!objects.contains(owner))
      owner = parentOf(owner);
    owner = objects.find(owner)->first;
    attribute.name.erase(0, owner.size() + !owner.empty());
    byOwner[owner].push_back(std::move(attribute));
  }
  for (auto &[path, own] : byOwner) {
    const StoredField *field = objects[path];
    if (!isHere(field))
      continue;
    hdf5::Handle owner(H5Oopen(
        root, path.empty() ? "." : std::string(path).c_str(), H5P_DEFAULT));
    // A grid with holes has its fill already.
    for (Attribute &attribute : own)
      if (!field || field->fill.empty() || attribute.name != "_FillValue")
        hdf5::writeAttribute(owner, asStored(std::move(attribute), field));
  }
}

} // namespace ds
