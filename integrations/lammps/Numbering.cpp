#include "Numbering.h"

#include "Failure.h"
#include "Lookup.h"
#include "runtime/config/Config.h"
#include "runtime/journal/OutputFolder.h"

#include <cstring>
#include <lammps/comm.h>
#include <lammps/domain.h>
#include <lammps/fix.h>
#include <lammps/modify.h>

using LAMMPS_NS::LAMMPS;

namespace ds::lammps {
namespace {

const std::string keeperId = "ds_lammps_steps";

Numbering *saving = nullptr;

/// What a restart file holds.
struct Saved {
  uint64_t folder = 0;
  int64_t offset = 0, lastStep = -1, writtenAt = -1;
};

/// A number that the output folder is given once, and keeps if it is moved.
uint64_t identityOfFolder() {
  Expected<Config> config = loadConfig("");
  if (!config)
    abortJob(config.error().message);
  if (config->tap.method == Method::Null)
    return 0;
  Path file = OutputFolder{config->output}.state() / "identity";
  if (Expected<std::string> known = readFile(file, 64);
      known && !known->empty())
    return std::strtoull(known->c_str(), nullptr, 10);
  uint64_t made = randomNumber();
  Status written = writePrivateFile(file, std::to_string(made) + "\n");
  if (written && config->sync)
    written = syncPath(file);
  if (!written)
    abortJob(written.error().message);
  return made;
}

} // namespace

class Numbering::Keeper final : public LAMMPS_NS::Fix {
public:
  Keeper(LAMMPS *lammps, int count, char **words) : Fix(lammps, count, words) {
    restart_global = 1;
  }

  int setmask() override { return 0; }
  void write_restart(FILE *file) override { saving->save(file); }
  void restart(char *saved) override { saving->restore(saved); }
};

Numbering::Numbering(LAMMPS &lammps, ds_stream *stream)
    : lammps(lammps), stream(stream),
      folder(lammps.comm->me == 0 ? identityOfFolder() : 0) {
  saving = this;
  MPI_Bcast(&folder, 1, MPI_UINT64_T, 0, lammps.world);
}

void Numbering::attach() {
  LAMMPS_NS::Modify &modify = *lammps.modify;
  if (!lammps.domain->box_exist || findById(fixesOf(lammps), keeperId))
    return;
  // After `clear`, no timestep is the one that was written.
  writtenAt = -1;
  addFixStyle(
      modify, "ds/steps",
      [](LAMMPS *instance, int count, char **words) -> LAMMPS_NS::Fix * {
        return new Keeper(instance, count, words);
      });
  modify.add_fix(keeperId + " all ds/steps", 0);
}

void Numbering::save(FILE *restartFile) const {
  // A job that restarts from this file will not write the earlier steps again.
  if (ds_flush(stream) != DS_OK)
    abortJob(ds_last_error());
  Saved saved{folder, offset, lastStep, writtenAt};
  int sizeBytes = sizeof(saved);
  if (lammps.comm->me != 0)
    return;
  std::fwrite(&sizeBytes, sizeof(sizeBytes), 1, restartFile);
  std::fwrite(&saved, sizeof(saved), 1, restartFile);
}

void Numbering::restore(const char *bytes) {
  Saved saved;
  std::memcpy(&saved, bytes, sizeof(saved));
  // Within a launch the count never goes back.
  if (saved.folder != folder || (lastStep >= 0 && saved.lastStep != lastStep))
    return;
  offset = saved.offset;
  lastStep = saved.lastStep;
  writtenAt = saved.writtenAt;
}

} // namespace ds::lammps
