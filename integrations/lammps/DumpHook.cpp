#include "DumpHook.h"

#include "Versions.h"

#include <lammps/compute.h>
#include <lammps/modify.h>
#include <lammps/output.h>
#include <lammps/update.h>
#include <vector>

using LAMMPS_NS::LAMMPS;

namespace ds::lammps {
namespace {

const std::string dumpId = "ds_lammps";

/// LAMMPS's factories take no context.
void (*callback)() = nullptr;

class Trigger final : public LAMMPS_NS::Compute {
public:
  Trigger(LAMMPS *lammps, int count, char **words)
      : Compute(lammps, count, words) {
    peratom_flag = 1;
    size_peratom_cols = 0;
  }

  void init() override {}
  void compute_peratom() override {
    invoked_peratom = update->ntimestep;
    callback();
  }
};

template <class Result>
void call(LAMMPS_NS::Output &output,
          Result (LAMMPS_NS::Output::*command)(int, char **),
          std::vector<std::string> words) {
  std::vector<char *> arguments;
  arguments.reserve(words.size());
  for (std::string &word : words)
    arguments.push_back(word.data());
  (output.*command)(int(arguments.size()), arguments.data());
}

} // namespace

void addDumpHook(LAMMPS &lammps, int every, bool isWritten, void (*onFrame)()) {
  callback = onFrame;
  addComputeStyle(
      *lammps.modify, "ds/lammps",
      [](LAMMPS *instance, int count, char **words) -> LAMMPS_NS::Compute * {
        return new Trigger(instance, count, words);
      });
  lammps.modify->add_compute(dumpId + " all ds/lammps", 0);
  LAMMPS_NS::Output &output = *lammps.output;
  call(output, &LAMMPS_NS::Output::add_dump,
       {dumpId, "all", "custom", std::to_string(every), "/dev/null",
        "c_" + dumpId});
  call(output, &LAMMPS_NS::Output::modify_dump,
       {dumpId, "thresh", "type", "<", "0"});
  if (isWritten)
    output.last_dump[output.ndump - 1] = lammps.update->ntimestep;
}

void removeDumpHook(LAMMPS &lammps) {
  lammps.output->delete_dump(std::string(dumpId).data());
  lammps.modify->delete_compute(dumpId);
}

} // namespace ds::lammps
