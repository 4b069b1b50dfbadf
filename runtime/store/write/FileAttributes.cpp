#include "runtime/store/write/FileAttributes.h"

#include "runtime/model/Axes.h"
#include "runtime/model/Encoding.h"
#include "runtime/model/Paths.h"
#include "runtime/model/PeriodicCell.h"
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
          leaf == "value" || leaf == "static");
}

bool hasNoEffect(const Attribute &attribute) {
  std::string_view leaf = leafOf(attribute.name);
  return (leaf == "unitSI" && attribute.numbers() == std::vector{1.0}) ||
         (leaf == "static" &&
          std::ranges::none_of(attribute.numbers(), std::identity()));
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
    if (step.empty())
      return;
    Attribute wholeOrigin = Attribute::ofNumbers("", first),
              wholeSpacing = Attribute::ofNumbers("", step);
    for (size_t d = 0; d < first.size(); ++d)
      first[d] += step[d] * double(cut[d].start);
    for (size_t d = 0; d < step.size(); ++d)
      step[d] *= double(cut[d].step);
    if (!first.empty())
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

  /// None if they are those of a grid with other axes.
  std::vector<double> perAxis(const Attribute *own, const char *leaf,
                              double usual) const {
    const Attribute *source = own ? own : given.find(leaf);
    if (!source || source->isText())
      return std::vector(cut.size(), usual);
    std::vector<double> values = source->numbers();
    if (values.size() == 1 && leaf == std::string_view("spacing"))
      values.resize(cut.size(), values[0]);
    if (!values.empty() && values.size() + 1 == cut.size())
      if (std::optional<size_t> place = componentPlace())
        values.insert(values.begin() + ptrdiff_t(*place), usual);
    return values.size() == cut.size() ? values : std::vector<double>();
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
  const FieldChanges *last = nullptr;
  for (const BlockRef &block : step.blocks) {
    if (const FieldChanges &own = *block->outputOf(*step.service)->changes;
        !last || own != *last)
      changes.add(*(last = &own));
    if (block->inputBytes > 0)
      compareGroups(*block);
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
        unlike.insert(own.name);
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
}

RankValues RankAttributes::unlikeValues(RankValues withinRuns) const {
  std::set<std::string> names = unlike;
  for (const RankValue &each : withinRuns)
    names.insert(each.attribute.name);
  for (const std::string &name : names)
    for (const BlockRef &block : step.blocks)
      if (const Attribute *own = block->attributes.find(name))
        withinRuns.push_back({block->rank, *own});
  condense(withinRuns);
  return withinRuns;
}

RankValues RankAttributes::lackedStatics() const {
  RankValues lacked;
  for (const Attribute *mark : merged.listed(&AttributeTable::statics)) {
    auto lacker = std::ranges::find_if(step.blocks, [&](const BlockRef &block) {
      return block->inputBytes > 0 &&
             !(block->attributes.find(mark->name) &&
               block->outputOf(*step.service)->find(parentOf(mark->name)));
    });
    if (!hasNoEffect(*mark) && lacker != step.blocks.end())
      lacked.push_back({(*lacker)->rank, *mark});
  }
  return lacked;
}

/// Each rank finds the group from the fields that it has.
void RankAttributes::compareGroups(const Block &block) {
  auto groupOf = [&](const Block &any) -> const std::optional<std::string> & {
    return any.outputOf(*step.service)->changes->group;
  };
  if (!groupOf(block))
    return;
  firstToRun = firstToRun ? firstToRun : &block;
  auto spell = [&](const Block &any) {
    return "rank " + std::to_string(any.rank) + " has its inputs in " +
           (groupOf(any)->empty() ? "no group" : quote(*groupOf(any)));
  };
  if (groupOf(block) != groupOf(*firstToRun) && agreement)
    agreement = Error{"it is unclear which group the service is to run on: " +
                      spell(block) + ", but " + spell(*firstToRun) +
                      "; choose one with `group`, or put every group on every "
                      "rank, with a count of 0 if need be"};
}

const Block &RankAttributes::firstWith(const std::string &name) const {
  return **std::ranges::find_if(step.blocks, [&](const BlockRef &block) {
    return block->attributes.find(name) != nullptr;
  });
}

/// A rank that lacks one has gone on without it, such as by taking packed
/// values for plain ones.
Status RankAttributes::checkPresence(const Block &block) const {
  const Part &part = *block.outputOf(*step.service);
  bool marksFields = merged.hasEncodings() || !merged.changing->statics.empty();
  std::vector<std::string> needed;
  auto addMarksOf = [&](const std::string &field) {
    needed.push_back(childOf(field, "static"));
    for (std::string_view leaf : encodingAttributes)
      needed.push_back(childOf(field, leaf));
  };
  for (const std::string &name : part.changes->read) {
    // An operator does not fail without part of the cell: it gets a default.
    if (PeriodicCell::isAttribute(leafOf(name)) && !merged.find(name))
      needed.emplace_back(leafOf(name));
    else if (!parentOf(name).empty() || PeriodicCell::isAttribute(name))
      needed.push_back(name);
    if (marksFields)
      addMarksOf(name);
  }
  for (size_t i = 0; marksFields && i < part.fields.size(); ++i)
    if (part.columnBytes(i) > 0 &&
        std::ranges::count(part.changes->made, part.fields[i].name) == 0)
      addMarksOf(part.fields[i].name);
  for (const std::string &name : needed)
    if (const Attribute *others = merged.find(name);
        others && !block.attributes.find(name) && !hasNoEffect(*others))
      return Error{"ranks disagree on the attribute " + quote(name) +
                   ": rank " + std::to_string(firstWith(name).rank) + " has " +
                   others->describeValue() + ", but rank " +
                   std::to_string(block.rank) +
                   " has none; every rank that puts " +
                   (parentOf(name).empty() ? "data" : quote(parentOf(name))) +
                   " must put it"};
  return {};
}

Status RankAttributes::check() const {
  Status sound = agreement;
  for (const BlockRef &block : step.blocks)
    if (sound && (block->inputBytes > 0 ||
                  block->outputOf(*step.service)->sizeBytes() > 0))
      sound = checkPresence(*block);
  return sound;
}

Attributes
RankAttributes::storedWith(const std::vector<AssembledField> &fields) const {
  Attributes given = changes.applyTo(withSharedAxes(merged),
                                     transformed(fields, &StoredField::field));
  std::vector<Attribute> list;
  std::set<std::string_view> thinned; // Only their `cell` says where they are.
  for (const StoredField &field : fields)
    if (!field.cut.empty())
      SlicedGeometry(given, field).addTo(list);
    else if (!changes.models.empty() && field.group == changes.group &&
             field.group && leafOf(field.field.name) != cellFieldName)
      thinned.insert(field.field.name);
  if (list.empty() && thinned.empty())
    return given;
  for (Attribute &each : given.all())
    if (!thinned.contains(parentOf(each.name)) ||
        !isGeometry(leafOf(each.name)))
      list.push_back(std::move(each));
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

Status checkStatics(const RankValues &lacked,
                    const std::vector<AssembledField> &fields) {
  for (const auto &[rank, mark] : lacked)
    for (const StoredField &each : fields)
      if (each.field.name == parentOf(mark.name) &&
          (each.kind != FieldKind::Grid || each.hasHoles()))
        return Error{quote(each.field.name) + " is static, but rank " +
                     std::to_string(rank) +
                     " has not put it together with the attribute " +
                     quote(mark.name) +
                     "; every rank must, with a count of 0 if need be"};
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
