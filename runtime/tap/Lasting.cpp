#include "runtime/tap/Lasting.h"

#include "runtime/model/Paths.h"
#include "runtime/support/Lists.h"

#include <algorithm>

namespace ds {
namespace {

/// No numbers at all: that is how an attribute is taken back.
bool isRetraction(const Attribute &attribute) {
  return attribute.value.empty() && !attribute.isText();
}

bool isOfStep(const Attribute &attribute) {
  return parentOf(attribute.name).empty();
}

AttributeTable withoutRetractions(AttributeTable table) {
  if (std::erase_if(table.sorted, isRetraction) == 0)
    return table;
  return AttributeTable(std::move(table.sorted));
}

} // namespace

void Lasting::update(const std::vector<Attribute> &put) {
  std::vector<Attribute> changed, added;
  bool remakesTable = false;
  for (const Attribute &each : put)
    if (!isOfStep(each)) {
      (held.find(each.name) ? changed : added).push_back(each);
      remakesTable |= !held.changing->find(each.name);
    }
  AttributeTable newer;
  if (!changed.empty()) {
    appendAll(changed, held.changing->sorted);
    newer = AttributeTable(std::move(changed));
    held.changing = withoutRetractions(newer);
  }
  if (!remakesTable)
    return;
  for (const Attribute &each : held.lasting->sorted)
    if (!newer.find(each.name))
      added.push_back(each);
  held.lasting = withoutRetractions(AttributeTable(std::move(added)));
}

Status Lasting::exchange(OpenStep &step, const Devices &devices) {
  std::vector<Attribute> put = step.takeAttributes();
  // Most streams describe no field, and come here with cold caches.
  if (held.changing->sorted.empty() && held.lasting->sorted.empty() &&
      std::ranges::all_of(put, isOfStep)) {
    step.input.attributes = Attributes(std::move(put));
    return {};
  }
  update(put);
  appendAll(put, held.changing->sorted);
  std::erase_if(put, [&](const Attribute &each) {
    return !isOfStep(each) && !held.changing->find(each.name);
  });
  step.input.attributes = Attributes(std::move(put));
  step.input.attributes.lasting = held.lasting;
  if (step.input.fields.empty()) {
    if (!others)
      return {};
    // Operators look for their inputs in any block that has data.
    for (size_t i = 0; i < others->fields.size(); ++i)
      step.addEarlier(others->fields[i], others->setOf(i), nullptr);
  }
  Status kept = exchangeFields(step, devices);
  noteOthers(step.input);
  return kept;
}

void Lasting::noteOthers(const StepSchema &step) {
  others.reset();
  if (fields.empty())
    return;
  StepSchema emptied;
  for (size_t i = 0; i < step.fields.size(); ++i) {
    if (fields.contains(step.fields[i].name))
      continue;
    if (step.setOf(i).isGrid())
      return;
    emptied.add(step.fields[i], Domain::ofLength(0, step.setOf(i).group));
  }
  others = std::move(emptied);
}

Status Lasting::exchangeFields(OpenStep &step, const Devices &devices) {
  const BlockInput &input = step.input;
  std::erase_if(fields, [&](const auto &copy) {
    return !held.find(copy.first, "static");
  });
  Status kept;
  for (const Attribute *mark : held.listed(&AttributeTable::statics)) {
    std::string name(parentOf(mark->name));
    std::optional<size_t> field = input.find(name);
    if (std::ranges::none_of(mark->numbers(), std::identity())) {
      fields.erase(name);
    } else if (field) {
      Part &copy = fields[name] = Part();
      copy.add(input.fields[*field], input.setOf(*field));
      Expected<std::vector<std::byte *>> room = allocateColumns(copy);
      if (room)
        input.pack(*field, {.withGhosts = true}, room->front());
      if (Status copied = room ? devices.readable() : room.error(); !copied) {
        fields.erase(name);
        kept = copied;
      }
    } else if (auto copy = fields.find(name); copy != fields.end()) {
      const Part &earlier = copy->second;
      step.addEarlier(earlier.fields[0], earlier.setOf(0), earlier.columns[0]);
    }
  }
  return kept;
}

} // namespace ds
