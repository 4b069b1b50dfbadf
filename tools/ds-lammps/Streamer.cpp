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

Streamer *current = nullptr;

void check(int status) {
  if (status != DS_OK)
    abortJob(ds_last_error());
}

/// What a restart file of LAMMPS keeps for the hook.
struct Numbering {
  int64_t offset = 0, lastStep = -1;
  int64_t isWritten = 0; ///< The state in the file is that of `lastStep`.
};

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
    restart_global = 1;
  }

  int setmask() override { return LAMMPS_NS::FixConst::END_OF_STEP; }
  void setup(int) override { current->atSetup(); }
  void end_of_step() override { current->write(); }
  void write_restart(FILE *file) override { current->saveNumbering(file); }
  void restart(char *saved) override { current->restoreNumbering(saved); }
  void post_run() override { current->stoppedAt = update->ntimestep; }
};

Streamer::Streamer(LAMMPS &lammps, ds_stream *stream, std::vector<Value> values,
                   int every, bool isStrict)
    : lammps(lammps), stream(stream), values(std::move(values)), every(every),
      isStrict(isStrict), invokesComputes(std::ranges::any_of(
                              this->values, &Value::mayInvokeComputes)) {
  current = this;
  intercept<&Streamer::beforeRun, 0>("run");
  intercept<&Streamer::beforeRollbacks, 1>("prd");
  intercept<&Streamer::beforeRollbacks, 2>("hyper");
  intercept<&Streamer::removeHook, 3>("rerun");
  intercept<&Streamer::removeDump, 4>("minimize");
}

/// LAMMPS makes a command's object just before it runs it, wherever it came
/// from: an include, a loop or an `if`. The table outlasts `clear`. The number
/// gives each command a `create` of its own.
template <void (Streamer::*before)(), size_t>
void Streamer::intercept(const char *command) {
  static LAMMPS_NS::Input::CommandCreator create = nullptr;
  auto &commands = *lammps.input->command_map;
  if (auto found = commands.find(command); found != commands.end())
    create = std::exchange(found->second, [](LAMMPS *instance) {
      (current->*before)();
      return create(instance);
    });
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

  bool isNewSystem =
      modify.fix_map
          ->try_emplace("ds/lammps",
                        [](LAMMPS *instance, int count,
                           char **words) -> LAMMPS_NS::Fix * {
                          return new Hook(instance, count, words);
                        })
          .second;
  isWritten = !isNewSystem && lammps.update->ntimestep == stoppedAt &&
              stoppedAt + offset == lastStep;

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
  bool repeats = lammps.update->ntimestep == stoppedAt && isWritten &&
                 stoppedAt + offset == lastStep;
  addDumpHook(lammps, every, repeats, [] {
    current->write();
    current->stoppedAt = current->lammps.update->ntimestep;
  });
}

void Streamer::saveNumbering(FILE *restartFile) {
  // A job that restarts from this file will not write the earlier steps again.
  check(ds_flush(stream));
  Numbering numbering{offset, lastStep, isWritten};
  int sizeBytes = sizeof(numbering);
  if (lammps.comm->me != 0)
    return;
  std::fwrite(&sizeBytes, sizeof(sizeBytes), 1, restartFile);
  std::fwrite(&numbering, sizeof(numbering), 1, restartFile);
}

void Streamer::restoreNumbering(const char *saved) {
  if (lastStep >= 0)
    return;
  Numbering numbering;
  std::memcpy(&numbering, saved, sizeof(numbering));
  int64_t lastStored = -1;
  if (lammps.comm->me == 0)
    check(ds_get_last_step(stream, &lastStored));
  MPI_Bcast(&lastStored, 1, MPI_INT64_T, 0, lammps.world);
  // In a folder that lacks the earlier steps, the count starts afresh.
  if (lastStored < numbering.lastStep)
    return;
  offset = numbering.offset;
  lastStep = numbering.lastStep;
  isWritten = numbering.isWritten != 0;
}

void Streamer::atSetup() {
  int64_t now = lammps.update->ntimestep;
  // A run starts where the last one stopped, which may have been written.
  bool repeats = isWritten && now + offset == lastStep;
  if (now % every == 0 && !repeats)
    write();
  else if (invokesComputes)
    lammps.modify->addstep_compute_all(now - now % every + every);
}

void Streamer::write() {
  int64_t now = lammps.update->ntimestep;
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
  isWritten = true;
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
