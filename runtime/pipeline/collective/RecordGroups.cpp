#include "runtime/pipeline/collective/RecordGroups.h"

#include "runtime/model/FieldChanges.h"
#include "runtime/model/Paths.h"
#include "runtime/support/Lists.h"
#include "runtime/support/Text.h"

#include <set>

namespace ds {
namespace {

std::vector<std::string> fieldNamesOf(const InputFile &file) {
  return transformed(file.fields,
                     [](const InputField &each) { return each.field.name; });
}

/// Absent if no group has them all.
Expected<std::optional<size_t>>
findFitting(const std::vector<RecordReader> &groups,
            const std::vector<std::string> &keys) {
  std::optional<size_t> last;
  std::vector<std::string> fitting;
  for (size_t i = 0; i < groups.size(); ++i) {
    if (!std::ranges::all_of(keys, [&](const std::string &key) {
          return bool(groups[i].findKeys(key));
        }))
      continue;
    if (last = i; groups[i].group().empty())
      return last;
    fitting.push_back(groups[i].group());
  }
  if (fitting.size() > 1)
    return Error{"it is unclear which group's " + quote(keys[0]) +
                 " is meant: " + join(fitting, " or ") +
                 "; choose one with `group`"};
  return last;
}

/// Names the first key that the likeliest group lacks.
Error whyNoneFits(const std::vector<RecordReader> &groups,
                  const std::vector<std::string> &keys) {
  const RecordReader &best =
      *std::ranges::max_element(groups, {}, [&](const RecordReader &group) {
        return std::ranges::count_if(keys, [&](const std::string &key) {
          return bool(group.findKeys(key));
        });
      });
  const std::string &key = *std::ranges::find_if(
      keys, [&](const std::string &each) { return !best.findKeys(each); });
  auto nameOf = [](const RecordReader &reader) {
    return reader.group().empty() ? "no group" : quote(reader.group());
  };
  for (const RecordReader &other : groups)
    if (other.findKeys(key))
      return {quote(key) + " is in " + nameOf(other) +
              ", but the other keys are in " + nameOf(best)};
  Error error = best.findKeys(key).error();
  if (groups.size() > 1)
    error.message += " (its records are in " +
                     join(transformed(groups, nameOf), " and in ") + ")";
  return error;
}

} // namespace

Expected<InputFile> takeGroup(const InputFile &file, const std::string &group) {
  InputFile taken = file;
  std::erase_if(taken.fields, [&](const InputField &each) {
    return !isWithin(parentOf(each.field.name), group);
  });
  if (taken.fields.empty() && !file.fields.empty())
    return Error{describeMissingGroup(
        group, transformed(file.fields, &InputField::field))};
  taken.attributes =
      FieldChanges::between(fieldNamesOf(file), fieldNamesOf(taken))
          .applyTo(file.attributes, {});
  return taken;
}

Expected<std::vector<RecordReader>> openGroups(const InputFile &file) {
  std::set<std::string> names;
  for (const InputField &field : file.fields)
    if (field.group)
      names.insert(*field.group);
  if (names.empty())
    names.emplace();
  std::vector<RecordReader> readers;
  for (const std::string &name : names) {
    Expected<RecordReader> reader = RecordReader::open(file, name);
    if (!reader)
      return reader.error();
    readers.push_back(std::move(*reader));
  }
  return readers;
}

Expected<RecordGroups>
RecordGroups::open(const InputFile &file,
                   const std::vector<std::string> &keys) {
  Expected<std::vector<RecordReader>> all = openGroups(file);
  Expected<std::optional<size_t>> fitting =
      all ? findFitting(*all, keys) : all.error();
  if (!fitting || !*fitting)
    return fitting ? whyNoneFits(*all, keys) : fitting.error();
  auto place = all->begin() + ptrdiff_t(**fitting);
  RecordReader chosen = std::move(*place);
  all->erase(place);
  return RecordGroups{std::move(chosen), std::move(*all)};
}

Attributes attributesFor(const InputFile &file,
                         const std::vector<const RecordReader *> &kept,
                         const std::vector<Field> &made) {
  // A constant goes with its group's records.
  std::vector<std::string> before = fieldNamesOf(file),
                           after = transformed(made, &Field::name);
  for (const Field &constant : constantsOf(file)) {
    before.push_back(constant.name);
    if (std::ranges::count(kept, groupOf(constant.name), &RecordReader::group))
      after.push_back(constant.name);
  }
  for (const RecordReader *group : kept)
    appendAll(after, transformed(group->fields(), &Field::name));
  return FieldChanges::between(before, after, transformed(made, &Field::name))
      .applyTo(file.attributes, {});
}

} // namespace ds
