#include "Commands.h"

#include "Failure.h"
#include "Versions.h"

#include <lammps/input.h>
#include <memory>
#include <utility>
#include <vector>

#if __has_include(<lammps/command.h>)
#include <lammps/command.h>
#else
#include "stand-in/Command.h"
#endif

using LAMMPS_NS::Command;
using LAMMPS_NS::LAMMPS;

namespace ds::lammps {
namespace {

constexpr size_t maxCommands = 128;

using CommandCreator = Command *(*)(LAMMPS *);

// LAMMPS's factories take no context.
CommandWrapper commandWrapper;
std::vector<std::pair<std::string, CommandCreator>> originals;

class Wrapped final : public Command {
public:
  Wrapped(LAMMPS *lammps, size_t number) : Command(lammps), number(number) {}

  void command(int count, char **words) override {
    commandWrapper(originals[number].first, [&] {
      std::unique_ptr<Command>(originals[number].second(lmp))
          ->command(count, words);
    });
  }

private:
  size_t number;
};

/// Each of the table's entries needs a function of its own.
template <size_t... numbers>
void replaceCreators(LAMMPS &lammps, std::index_sequence<numbers...>) {
  const CommandCreator ours[] = {[](LAMMPS *instance) -> Command * {
    return new Wrapped(instance, numbers);
  }...};
  replaceCommandStyles(
      *lammps.input, [&](const std::string &name, CommandCreator create) {
        if (originals.size() == maxCommands)
          abortJob("this LAMMPS has more commands than ds-lammps can follow");
        originals.emplace_back(name, create);
        return ours[originals.size() - 1];
      });
}

} // namespace

void wrapCommands(LAMMPS &lammps, CommandWrapper wrapper) {
  commandWrapper = std::move(wrapper);
  replaceCreators(lammps, std::make_index_sequence<maxCommands>());
}

} // namespace ds::lammps
