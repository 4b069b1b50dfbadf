#include "Ending.h"

#include "Failure.h"

#include <chrono>
#include <thread>
#include <unistd.h>
#include <utility>

namespace ds::lammps {
namespace {

/// How long a rank that aborts waits for the others to do the same.
constexpr std::chrono::seconds timeToMeet(2);

enum class Stage { Opening, Running, Done } stage = Stage::Opening;
ds_tap *openTap = nullptr;
/// Other ranks may be waiting in MPI_COMM_WORLD.
MPI_Comm aborting = MPI_COMM_NULL;
int rank = 0;
bool hasLostOutput = false;
std::function<std::string()> lastCheck;

void closeTap() {
  if (!openTap || ds_finalize(std::exchange(openTap, nullptr)) == DS_OK)
    return;
  printError(ds_last_error());
  hasLostOutput = true;
}

void sayWhy() {
  printError(reasonForFailure.empty()
                 ? "the script failed; see LAMMPS's screen output or log"
                 : reasonForFailure);
}

void finishOnExit() {
  on_exit(
      [](int status, void *) {
        if (stage == Stage::Done)
          return;
        if (int wanted = finish(status); wanted != status) {
          std::fflush(nullptr);
          _exit(wanted);
        }
      },
      nullptr);
}

/// LAMMPS may call MPI_Finalize itself, which begins by deleting the attributes
/// of MPI_COMM_SELF.
void closeTapWithMpi() {
  int key = 0;
  MPI_Comm_create_keyval(
      MPI_COMM_NULL_COPY_FN,
      [](MPI_Comm, int, void *, void *) {
        closeTap();
        return MPI_Barrier(MPI_COMM_WORLD);
      },
      &key, nullptr);
  MPI_Comm_set_attr(MPI_COMM_SELF, key, nullptr);
}

bool doAllAbort() {
  MPI_Request meeting = MPI_REQUEST_NULL;
  MPI_Ibarrier(aborting, &meeting);
  auto deadline = std::chrono::steady_clock::now() + timeToMeet;
  int haveMet = 0;
  while (!haveMet && std::chrono::steady_clock::now() < deadline) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
    MPI_Test(&meeting, &haveMet, MPI_STATUS_IGNORE);
  }
  return haveMet;
}

} // namespace

void watchForEnd() {
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  finishOnExit();
}

void closeAtEnd(ds_tap *tap) {
  openTap = tap;
  MPI_Comm_dup(MPI_COMM_WORLD, &aborting);
  stage = Stage::Running;
  closeTapWithMpi();
  // Again, to come before the tap's own handler, which warns.
  finishOnExit();
}

void checkAtEnd(std::function<std::string()> check) {
  lastCheck = std::move(check);
}

int finish(int status) {
  bool hasOpened = std::exchange(stage, Stage::Done) != Stage::Opening;
  if (status == 0 && lastCheck) {
    reasonForFailure = lastCheck();
    status = reasonForFailure.empty() ? 0 : exitFailure;
  }
  int haveAllEnded = 0;
  MPI_Finalized(&haveAllEnded);
  // Otherwise rank 0 could be killed before it has said why.
  if (haveAllEnded && rank != 0)
    status = 0;
  if (!hasOpened)
    return status == 0 ? 0 : exitUsage;
  if (status != 0 && rank == 0)
    sayWhy();
  closeTap();
  return hasLostOutput ? exitFailure : status;
}

} // namespace ds::lammps

/// MPI's profiling interface lets this take the place of the library's. LAMMPS
/// calls it for any error that it does not know all ranks to have.
// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int MPI_Abort(MPI_Comm comm, int status) {
  using namespace ds::lammps;
  bool isRunning = std::exchange(stage, Stage::Done) == Stage::Running;
  sayWhy();
  bool areAllHere = isRunning && doAllAbort();
  closeTap();
  if (areAllHere)
    MPI_Barrier(aborting);
  return PMPI_Abort(comm, status);
}
