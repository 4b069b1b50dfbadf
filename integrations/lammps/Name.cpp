#include "Name.h"

#include "Lookup.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <charconv>
#include <lammps/group.h>
#include <lammps/input.h>
#include <lammps/variable.h>
#include <stdexcept>

using LAMMPS_NS::LAMMPS;

namespace ds::lammps {
namespace {

bool isWord(const std::string &text) {
  return !text.empty() && std::ranges::all_of(text, [](unsigned char each) {
    return std::isalnum(each) || each == '_';
  });
}

} // namespace

Name::Name(const std::string &text, bool isPerAtom) : isPerAtom(isPerAtom) {
  size_t equals = text.find('=');
  source = equals == std::string::npos ? text : text.substr(equals + 1);
  size_t bracket = std::min(source.find('['), source.size());
  std::string word = source.substr(0, bracket), index = source.substr(bracket);
  if (!index.empty())
    std::from_chars(index.data() + 1, index.data() + index.size(), column);

  stored = equals != std::string::npos ? text.substr(0, equals)
           : column                    ? word + "_" + std::to_string(column)
                                       : word;
  kind = word.starts_with("c_")                ? Kind::Compute
         : word.starts_with("f_")              ? Kind::Fix
         : word.starts_with("v_")              ? Kind::Variable
         : word.starts_with("g_") && isPerAtom ? Kind::Group
                                               : Kind::Keyword;
  id = kind == Kind::Keyword ? word : word.substr(2);

  if (!index.empty() &&
      ((kind != Kind::Compute && kind != Kind::Fix) || column < 1 ||
       index != "[" + std::to_string(column) + "]"))
    throw std::invalid_argument(
        "'" + text +
        "': only a compute or a fix takes a column, from 1, as in c_stress[1]; "
        "with none, all are written");
  if (!isWord(id) || !isWord(stored) || stored == "ds")
    throw std::invalid_argument(
        "'" + text + "' is not a value such as " +
        (isPerAtom ? "x, c_pe or pe=c_pe" : "press, c_msd or msd=c_msd[4]"));
}

bool Name::isDefined(LAMMPS &lammps) const {
  switch (kind) {
  case Kind::Compute:
    return findById(computesOf(lammps), id);
  case Kind::Fix:
    return findById(fixesOf(lammps), id);
  case Kind::Variable:
    return lammps.input->variable->find(id.c_str()) >= 0;
  case Kind::Group:
    return lammps.group->find(id) >= 0;
  default:
    return true;
  }
}

std::string Name::suggestion(LAMMPS &lammps) const {
  LAMMPS_NS::Variable &variables = *lammps.input->variable;
  std::vector<std::string> names;
  auto addAll = [&](auto items, const std::string &prefix) {
    for (const auto *item : items)
      if (isPerAtom ? item->peratom_flag
                    : item->scalar_flag || item->vector_flag)
        names.push_back(prefix + item->id);
  };
  addAll(computesOf(lammps), "c_");
  addAll(fixesOf(lammps), "f_");
  for (const auto &[number, name] : listVariables(variables))
    if (bool(variables.atomstyle(number)) == isPerAtom)
      names.push_back("v_" + name);
  // A group that was deleted leaves a gap.
  for (int i = 0, found = 0; isPerAtom && found < lammps.group->ngroup; ++i)
    if (const char *group = lammps.group->names[i]) {
      names.push_back(std::string("g_") + group);
      ++found;
    }
  return didYouMean(source.substr(0, source.find('[')), names);
}

std::string Name::saying(const std::string &fact) const {
  return (isPerAtom ? "--values has '" : "--attributes has '") + source +
         "', which " + fact;
}

std::string whyOutOfStep(int interval, int every) {
  return interval > 0 && every % interval != 0
             ? "has values every " + std::to_string(interval) +
                   " steps; --every must be a multiple of that"
             : "";
}

} // namespace ds::lammps
