#include "Streamer.h"

#include "DumpHook.h"
#include "Failure.h"

#include <algorithm>
#include <cstring>
#include <lammps/atom.h>
#include <lammps/comm.h>
#include <lammps/domain.h>
#include <lammps/fix.h>
#include <lammps/input.h>
#include <lammps/modify.h>
#include <lammps/update.h>
#include <utility>

using LAMMPS_NS::LAMMPS;

namespace ds::lammps {
namespace {

const std::string hookId = "ds_lammps";
constexpr size_t maxCommands = 128;

Streamer *current = nullptr;

void check(int status) {
  if (status != DS_OK)
    abortJob(ds_last_error());
}

/// With `pre no`, LAMMPS keeps its lists of fixes from the run before.
bool skipsSetup(const LAMMPS_NS::Input &input) {
  for (int i = 0; i + 1 < input.narg; ++i)
    if (std::strcmp(input.arg[i], "pre") == 0)
      return std::set<std::string>{"no", "off", "false", "0"}.contains(
          input.arg[i + 1]);
  return false;
}

} // namespace

class Streamer::Hook final : public LAMMPS_NS::Fix {
public:
  Hook(LAMMPS *lammps, int count, char **words) : Fix(lammps, count, words) {
    nevery = current->every;
  }

  int setmask() override { return LAMMPS_NS::FixConst::END_OF_STEP; }
  void setup(int) override { current->atSetup(); }
  void end_of_step() override { current->write(); }
  void post_run() override {
    if (!current->isWritten())
      current->numbering.writtenAt = -1;
  }
};

Streamer::Streamer(LAMMPS &lammps, ds_stream *stream, std::vector<Value> values,
                   int every, bool isStrict)
    : lammps(lammps), stream(stream), values(std::move(values)), every(every),
      isStrict(isStrict), invokesComputes(std::ranges::any_of(
                              this->values, &Value::mayInvokeComputes)),
      numbering(lammps, stream) {
  current = this;
  interceptCommands(std::make_index_sequence<maxCommands>());
}

/// LAMMPS makes a command's object just before it runs it, wherever it came
/// from: an include, a loop or an `if`. The table outlasts `clear`. Each of its
/// entries needs a function of its own.
template <size_t... numbers>
void Streamer::interceptCommands(std::index_sequence<numbers...>) {
  using Creator = LAMMPS_NS::Input::CommandCreator;
  static std::vector<std::pair<std::string, Creator>> originals;
  const Creator ours[] = {[](LAMMPS *instance) {
    current->before(originals[numbers].first);
    return originals[numbers].second(instance);
  }...};
  auto &commands = *lammps.input->command_map;
  if (commands.size() > maxCommands)
    abortJob("this LAMMPS has more commands than ds-lammps can follow");
  for (auto &[name, create] : commands) {
    originals.emplace_back(name, create);
    create = ours[originals.size() - 1];
  }
}

void Streamer::before(const std::string &command) {
  numbering.attach();
  if (command == "run")
    beforeRun();
  else if (command == "prd" || command == "hyper")
    beforeRollbacks();
  else if (command == "rerun")
    removeHook();
  else if (command == "minimize")
    removeDump();
}

void Streamer::removeDump() { removeDumpHook(lammps); }

void Streamer::removeHook() {
  removeDump();
  if (lammps.modify->find_fix(hookId) >= 0)
    lammps.modify->delete_fix(hookId);
}

bool Streamer::allDefined() {
  bool all = true;
  for (const Value &value : values) {
    if (value.isDefined(lammps))
      continue;
    all = false;
    std::string why = "--values has '" + value.source() +
                      "', which the script has not defined at timestep " +
                      std::to_string(lammps.update->ntimestep) +
                      value.suggestion(lammps);
    if (isStrict)
      refuse(lammps, why);
    if (undefined.insert(value.source()).second && lammps.comm->me == 0)
      warn("NOTHING IS BEING WRITTEN: " + why +
           "\n  Writing begins with the first run after it is defined. If the "
           "name is wrong, stop this job and correct it.\n  With --strict, "
           "ds-lammps stops here by itself.");
  }
  return all;
}

void Streamer::beforeRun() {
  LAMMPS_NS::Modify &modify = *lammps.modify;
  // LAMMPS refuses the run itself.
  if (!lammps.domain->box_exist)
    return;

  (*modify.fix_map)["ds/lammps"] = [](LAMMPS *instance, int count,
                                      char **words) -> LAMMPS_NS::Fix * {
    return new Hook(instance, count, words);
  };

  if (lammps.update->first_update && skipsSetup(*lammps.input))
    return;

  // It goes last, to see what the script's fixes have done in a step.
  removeHook();
  if (!allDefined())
    return;
  for (const Value &value : values)
    value.prepare(lammps, every);
  modify.add_fix(hookId + " all ds/lammps", 0);
}

void Streamer::beforeRollbacks() {
  removeHook();
  if (!lammps.domain->box_exist || !allDefined())
    return;
  for (const Value &value : values)
    value.prepare(lammps, every);
  addDumpHook(lammps, every, isWritten(), [] { current->write(); });
}

/// A run starts where the last one stopped, which may have been written.
bool Streamer::isWritten() const {
  return lammps.update->ntimestep == numbering.writtenAt;
}

void Streamer::atSetup() {
  int64_t now = lammps.update->ntimestep;
  if (now % every == 0 && !isWritten())
    write();
  else if (invokesComputes)
    lammps.modify->addstep_compute_all(now - now % every + every);
}

void Streamer::write() {
  int64_t now = lammps.update->ntimestep;
  int64_t &offset = numbering.offset, &lastStep = numbering.lastStep;
  if (now + offset <= lastStep)
    offset = lastStep + every - now;

  // Energies and virials are tallied only at steps that were asked for.
  lammps.modify->clearstep_compute();
  std::vector<Column> columns;
  for (Value &value : values) {
    if (!value.isDefined(lammps))
      refuse(lammps, "--values has '" + value.source() + "', which is gone");
    columns.push_back(value.read(lammps));
  }
  lammps.modify->addstep_compute(now + every);

  check(ds_begin(stream, now + offset));
  for (size_t i = 0; i < values.size(); ++i)
    check(ds_put(stream, values[i].field().c_str(), columns[i].type,
                 columns[i].data, lammps.atom->nlocal, columns[i].components,
                 columns[i].strideBytes));
  putAttributes();
  check(ds_end(stream));
  lastStep = now + offset;
  numbering.writtenAt = now;
}

void Streamer::putAttributes() {
  const LAMMPS_NS::Update &update = *lammps.update;
  const LAMMPS_NS::Domain &cell = *lammps.domain;
  int64_t timestep = update.ntimestep;
  double time = update.atime + double(timestep - update.atimestep) * update.dt;
  double tilt[3] = {cell.xy, cell.xz, cell.yz};

  check(ds_put_attr(stream, "timestep", DS_I64, &timestep, 1));
  check(ds_put_attr(stream, "time", DS_F64, &time, 1));
  check(ds_put_attr(stream, "units", DS_CHAR, update.unit_style,
                    std::strlen(update.unit_style)));
  check(ds_put_attr(stream, "cell_lo", DS_F64, cell.boxlo, 3));
  check(ds_put_attr(stream, "cell_hi", DS_F64, cell.boxhi, 3));
  check(ds_put_attr(stream, "cell_tilt", DS_F64, tilt, 3));
  check(ds_put_attr(stream, "cell_periodic", DS_I32, cell.periodicity, 3));
}

} // namespace ds::lammps
