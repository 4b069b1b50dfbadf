#include "runtime/pipeline/Team.h"

#include "runtime/store/Hdf5.h"

#include <algorithm>
#include <cstdlib>
#include <mpi.h>

namespace ds {
namespace {

bool wasLaunchedWithOthers() {
  return std::ranges::any_of(
      std::array{"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"},
      [](const char *name) {
        const char *value = std::getenv(name);
        return value && std::strtol(value, nullptr, 10) > 1;
      });
}

struct Outcome {
  std::optional<std::string> failure;
  bool located = false;
  DS_WIRE(failure, located)
};

} // namespace

// MPI's default handler ends the job on any failure, so none is checked.

Team::Team(const std::vector<std::string> &words)
    : startedMpi(wasLaunchedWithOthers()) {
  if (!startedMpi)
    return;
  // If HDF5 starts after MPI, MPI_Finalize runs its exit handler, which crashes
  // once a close has failed.
  hdf5::beginWork();
  int provided = 0, own = 0, size = 0;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &provided);
  MPI_Comm_rank(MPI_COMM_WORLD, &own);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  std::tie(rank, members) = std::pair(own, size);
  if (std::ranges::count(share(words), words) != size)
    std::tie(rank, members) = std::pair(0, 1);
}

Team::~Team() {
  if (startedMpi)
    MPI_Finalize();
}

std::vector<Bytes> Team::shareBytes(const Bytes &own) const {
  if (members == 1)
    return {own};
  int length = static_cast<int>(own.size());
  std::vector<int> lengths(members), starts = {0};
  MPI_Allgather(&length, 1, MPI_INT, lengths.data(), 1, MPI_INT,
                MPI_COMM_WORLD);
  for (int each : lengths)
    starts.push_back(starts.back() + each);
  Bytes joined(starts.back());
  MPI_Allgatherv(own.data(), length, MPI_BYTE, joined.data(), lengths.data(),
                 starts.data(), MPI_BYTE, MPI_COMM_WORLD);
  std::vector<Bytes> all;
  for (size_t i = 0; i < members; ++i)
    all.push_back(copyBytes(joined.data() + starts[i], lengths[i]));
  return all;
}

Status Team::agree(const Status &own) const {
  for (const Outcome &each : share(
           own ? Outcome() : Outcome{own.error().message, own.error().located}))
    if (each.failure)
      return Error{*each.failure, each.located};
  return {};
}

void Team::send(Bytes bytes) const {
  if (members == 1)
    passedToSelf = std::move(bytes);
  else
    MPI_Send(bytes.data(), static_cast<int>(bytes.size()), MPI_BYTE,
             static_cast<int>((rank + 1) % members), 0, MPI_COMM_WORLD);
}

Bytes Team::receive() const {
  if (members == 1)
    return std::move(passedToSelf);
  int previous = static_cast<int>((rank + members - 1) % members), length = 0;
  MPI_Status status;
  MPI_Probe(previous, 0, MPI_COMM_WORLD, &status);
  MPI_Get_count(&status, MPI_BYTE, &length);
  Bytes bytes(length);
  MPI_Recv(bytes.data(), length, MPI_BYTE, previous, 0, MPI_COMM_WORLD,
           &status);
  return bytes;
}

} // namespace ds
