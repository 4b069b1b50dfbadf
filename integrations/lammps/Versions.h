// What LAMMPS's classes do differently from version to version. After 2025,
// its tables of styles are shared by all instances, and its lists are private.
#pragma once

#include <span>
#include <string>
#include <utility>
#include <vector>

namespace ds::lammps {

template <class Modify, class Creator>
void addFixStyle(Modify &modify, const std::string &name, Creator create) {
  if constexpr (requires { Modify::fix_styles(); })
    Modify::fix_styles().set_plugin(name, create);
  else
    (*modify.fix_map)[name] = create;
}

template <class Modify, class Creator>
void addComputeStyle(Modify &modify, const std::string &name, Creator create) {
  if constexpr (requires { Modify::compute_styles(); })
    Modify::compute_styles().set_plugin(name, create);
  else
    (*modify.compute_map)[name] = create;
}

/// `replace` is given each command's name and creator, and returns another.
template <class Input, class Replace>
void replaceCommandStyles(Input &input, Replace replace) {
  if constexpr (requires { Input::command_styles(); }) {
    auto &styles = Input::command_styles();
    for (const std::string &name : styles.keys())
      styles.set_plugin(name, replace(name, styles.find(name)));
  } else {
    for (auto &[name, create] : *input.command_map)
      create = replace(name, create);
  }
}

auto listFixes(auto &modify) {
  if constexpr (requires { modify.nfix; })
    return std::span(modify.fix, size_t(modify.nfix));
  else
    return std::span(modify.get_fix_list());
}

auto listComputes(auto &modify) {
  if constexpr (requires { modify.ncompute; })
    return std::span(modify.compute, size_t(modify.ncompute));
  else
    return std::span(modify.get_compute_list());
}

/// With their numbers.
std::vector<std::pair<int, std::string>> listVariables(auto &variables) {
  std::vector<std::pair<int, std::string>> all;
  if constexpr (requires { variables.names[variables.nvar]; }) {
    for (int i = 0; i < variables.nvar; ++i)
      all.emplace_back(i, variables.names[i]);
  } else {
    for (int i = 0; i < variables.get_nvar(); ++i)
      if (const char *name = variables.get_name(i))
        all.emplace_back(i, name);
  }
  return all;
}

} // namespace ds::lammps
