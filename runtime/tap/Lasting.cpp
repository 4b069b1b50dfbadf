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
    if (!parentOf(each.name).empty()) {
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

Status Lasting::exchange(OpenStep &step) {
  std::vector<Attribute> put = step.takeAttributes();
  update(put);
  appendAll(put, held.changing->sorted);
  std::erase_if(put, [&](const Attribute &each) {
    return !parentOf(each.name).empty() && !held.changing->find(each.name);
  });
  step.input.attributes = Attributes(std::move(put));
  step.input.attributes.lasting = held.lasting;
  // A rank that puts nothing has no part in the step.
  return step.input.fields.empty() ? Status() : exchangeFields(step);
}

Status Lasting::exchangeFields(OpenStep &step) {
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
      if (Expected<std::vector<std::byte *>> room = allocateColumns(copy)) {
        input.pack(*field, {.withGhosts = true}, room->front());
      } else {
        fields.erase(name);
        kept = room.error();
      }
    } else if (auto copy = fields.find(name); copy != fields.end()) {
      step.addEarlier(copy->second);
    }
  }
  return kept;
}

} // namespace ds
