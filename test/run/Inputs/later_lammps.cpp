// Runs ds-lammps's Versions.h on a model of the classes of LAMMPS's development
// branch.
#include "integrations/lammps/Versions.h"

#include <cassert>
#include <map>

using Creator = int (*)();

struct Registry {
  std::map<std::string, Creator> builtIn, added;

  void set_plugin(const std::string &name, Creator create) {
    added[name] = create;
  }
  Creator find(const std::string &name) {
    return added[name] ? added[name] : builtIn[name];
  }
  std::vector<std::string> keys() const { return {builtIn.begin()->first}; }
};

Registry commands{{{"run", [] { return 1; }}}}, fixes, computes;
int item;

struct Lammps {
  static Registry &command_styles() { return commands; }
  static Registry &fix_styles() { return fixes; }
  static Registry &compute_styles() { return computes; }
  const std::vector<int *> &get_fix_list() const { return one; }
  const std::vector<int *> &get_compute_list() const { return two; }
  int get_nvar() const { return 2; }
  const char *get_name(int number) const { return number ? "kept" : nullptr; }

private:
  std::vector<int *> one{&item}, two{nullptr, &item};
};

int main() {
  using namespace ds::lammps;
  Lammps lammps;
  addFixStyle(lammps, "ours", [] { return 2; });
  addComputeStyle(lammps, "ours", [] { return 3; });
  replaceCommandStyles(lammps,
                       [](const std::string &name, Creator old) -> Creator {
                         assert(name == "run" && old() == 1);
                         return [] { return 4; };
                       });
  assert(fixes.find("ours")() == 2 && computes.find("ours")() == 3 &&
         commands.find("run")() == 4);
  assert(listFixes(lammps).size() == 1 && listComputes(lammps)[1] == &item);
  assert(listVariables(lammps) ==
         (std::vector{std::pair(1, std::string("kept"))}));
}
