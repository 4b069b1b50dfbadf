#include "Streamer.h"

#include "Commands.h"
#include "DumpHook.h"
#include "Failure.h"
#include "Lookup.h"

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
/// They call no fix at the moments when they write their dumps.
const std::set<std::string> dumpingCommands = {"minimize", "rerun", "prd",
                                               "hyper"};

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
};

Streamer::Streamer(LAMMPS &lammps, ds_stream *stream, std::vector<Value> values,
                   std::vector<Global> globals, int every, bool isStrict)
    : lammps(lammps), stream(stream), values(std::move(values)),
      globals(std::move(globals)), every(every), isStrict(isStrict),
      invokesComputes(
          !this->globals.empty() ||
          std::ranges::any_of(this->values, &Value::mayInvokeComputes)),
      numbering(lammps, stream) {
  current = this;
  wrapCommands(lammps, std::bind_front(&Streamer::perform, this));
}

void Streamer::perform(const std::string &command,
                       const std::function<void()> &run) {
  numbering.attach();
  // LAMMPS itself refuses to run with no box.
  bool isDumping = dumpingCommands.contains(command);
  if (!lammps.domain->box_exist || (!isDumping && command != "run"))
    return run();
  // A minimization does not call the hook, but a `run pre no` after it will.
  if (isDumping && command != "minimize")
    removeHook();
  else
    beforeRun(command == "run" && lammps.update->first_update &&
              skipsSetup(*lammps.input));
  bool hasDump = isDumping && prepare();
  // A frame that is read from a file is not the state that was written.
  if (hasDump)
    addDumpHook(lammps, every, isWritten() && command != "rerun",
                [] { current->write(); });
  run();
  // While there is a dump, LAMMPS refuses commands such as `reset_timestep`.
  if (hasDump)
    removeDumpHook(lammps);
  if (!isWritten())
    numbering.writtenAt = -1;
}

void Streamer::removeHook() {
  if (findById(fixesOf(lammps), hookId))
    lammps.modify->delete_fix(hookId);
}

std::vector<const Name *> Streamer::names() const {
  std::vector<const Name *> all;
  all.reserve(values.size() + globals.size());
  for (const Value &value : values)
    all.push_back(&value.name);
  for (const Global &global : globals)
    all.push_back(&global.name);
  return all;
}

bool Streamer::prepare() {
  bool all = true;
  for (const Name *name : names()) {
    if (name->isDefined(lammps))
      continue;
    all = false;
    std::string why = name->saying("the script has not defined at timestep " +
                                   std::to_string(lammps.update->ntimestep) +
                                   name->suggestion(lammps));
    if (isStrict)
      refuse(lammps, why);
    if (undefined.insert(name->source).second && lammps.comm->me == 0)
      warn("NOTHING IS BEING WRITTEN: " + why +
           "\n  Writing begins with the first run after it is defined. If the "
           "name is wrong, stop this job and correct it.\n  With --strict, "
           "ds-lammps stops here by itself.");
  }
  if (!all)
    return false;
  for (const Value &value : values)
    value.prepare(lammps, every);
  for (const Global &global : globals)
    global.prepare(lammps, every);
  return true;
}

void Streamer::beforeRun(bool keepsFixes) {
  LAMMPS_NS::Modify &modify = *lammps.modify;
  addFixStyle(
      modify, "ds/lammps",
      [](LAMMPS *instance, int count, char **words) -> LAMMPS_NS::Fix * {
        return new Hook(instance, count, words);
      });

  if (keepsFixes) {
    if (findById(fixesOf(lammps), hookId) || !prepare())
      return;
    std::string why = "the run at timestep " +
                      std::to_string(lammps.update->ntimestep) +
                      " has `pre no`, so it cannot begin to write";
    if (isStrict)
      refuse(lammps, why);
    if (!std::exchange(hasWarnedOfSetup, true) && lammps.comm->me == 0)
      warn("NOTHING IS BEING WRITTEN: " + why);
    return;
  }

  // It goes last, to see what the script's fixes have done in a step.
  removeHook();
  if (prepare())
    modify.add_fix(hookId + " all ds/lammps", 0);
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
    offset = (lastStep / every + 1 - now / every) * every;

  // Energies and virials are tallied only at steps that were asked for.
  lammps.modify->clearstep_compute();
  for (const Name *name : names())
    if (!name->isDefined(lammps))
      refuse(lammps, name->saying("is gone"));
  std::vector<Column> columns;
  columns.reserve(values.size());
  for (Value &value : values)
    columns.push_back(value.read(lammps));
  std::vector<std::vector<double>> numbers;
  numbers.reserve(globals.size());
  for (const Global &global : globals)
    numbers.push_back(global.read(lammps));
  lammps.modify->addstep_compute(now - now % every + every);

  check(ds_begin(stream, now + offset));
  for (size_t i = 0; i < values.size(); ++i)
    check(ds_put(stream, values[i].name.stored.c_str(), columns[i].type,
                 columns[i].data, lammps.atom->nlocal, columns[i].components,
                 columns[i].strideBytes));
  for (size_t i = 0; i < globals.size(); ++i)
    check(ds_put_attr(stream, globals[i].name.stored.c_str(), DS_F64,
                      numbers[i].data(), numbers[i].size()));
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
