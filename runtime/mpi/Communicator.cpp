#include "runtime/mpi/Communicator.h"

#include "runtime/mpi/Presence.h"
#include "runtime/store/Hdf5.h"
#include "runtime/support/Allocation.h"
#include "runtime/support/Warnings.h"

#include <algorithm>
#include <cstdlib>
#include <thread>

#ifndef DS_WITHOUT_MPI
#include <mpi.h>
#endif

namespace ds {
namespace {

struct Outcome {
  std::optional<std::string> failure;
  bool located = false;
  DS_WIRE(failure, located)
};

} // namespace

Status Communicator::agree(const Status &own) const {
  for (const Outcome &each : share(
           own ? Outcome() : Outcome{own.error().message, own.error().located}))
    if (each.failure)
      return Error{*each.failure, each.located};
  return {};
}

#ifdef DS_WITHOUT_MPI

Communicator::Communicator(const std::vector<std::string> &) {
  if (launchedRank().ranks == 1)
    return;
  // If each worked alone, all would write the same files.
  report(Error{"running as several processes " + needsMpi()});
  std::exit(EXIT_FAILURE);
}

Communicator::~Communicator() = default;

std::vector<Bytes> Communicator::shareBytes(const Bytes &own) const {
  return {own};
}

std::vector<Bytes> Communicator::exchange(std::vector<Bytes> outgoing) const {
  return outgoing;
}

void Communicator::meetAsleep() const {}

void Communicator::send(Bytes bytes) const { passedToSelf = std::move(bytes); }

Bytes Communicator::receive() const { return std::move(passedToSelf); }

#else

// MPI's default handler ends the job on any failure, so none is checked.

Communicator::Communicator(const std::vector<std::string> &words)
    : startedMpi(launchedRank().ranks > 1) {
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

Communicator::~Communicator() {
  if (startedMpi)
    MPI_Finalize();
}

std::vector<Bytes> Communicator::shareBytes(const Bytes &own) const {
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

std::vector<Bytes> Communicator::exchange(std::vector<Bytes> outgoing) const {
  if (members == 1)
    return outgoing;
  std::vector<uint64_t> sending, coming(members);
  for (const Bytes &bytes : outgoing)
    sending.push_back(bytes.size());
  MPI_Alltoall(sending.data(), 1, MPI_UINT64_T, coming.data(), 1, MPI_UINT64_T,
               MPI_COMM_WORLD);
  // MPI counts in ints.
  constexpr uint64_t pieceBytes = 1 << 30;
  constexpr int tag = 1;
  std::vector<Bytes> incoming(members);
  std::vector<MPI_Request> requests;
  auto transfer = [&](auto start, Bytes &bytes, size_t peer) {
    for (uint64_t at = 0; at < bytes.size(); at += pieceBytes)
      start(bytes.data() + at, int(std::min(pieceBytes, bytes.size() - at)),
            MPI_BYTE, int(peer), tag, MPI_COMM_WORLD, &requests.emplace_back());
  };
  incoming[rank] = std::move(outgoing[rank]);
  for (size_t ahead = 1; ahead < members; ++ahead) {
    size_t from = (rank + members - ahead) % members,
           to = (rank + ahead) % members;
    incoming[from].resize(coming[from]);
    transfer(MPI_Irecv, incoming[from], from);
    transfer(MPI_Isend, outgoing[to], to);
  }
  MPI_Waitall(int(requests.size()), requests.data(), MPI_STATUSES_IGNORE);
  return incoming;
}

void Communicator::meetAsleep() const {
  if (members == 1)
    return;
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Ibarrier(MPI_COMM_WORLD, &request);
  for (int met = 0;; std::this_thread::sleep_for(std::chrono::milliseconds(1)))
    if (MPI_Test(&request, &met, MPI_STATUS_IGNORE); met)
      return;
}

void Communicator::send(Bytes bytes) const {
  if (members == 1)
    passedToSelf = std::move(bytes);
  else
    MPI_Send(bytes.data(), static_cast<int>(bytes.size()), MPI_BYTE,
             static_cast<int>((rank + 1) % members), 0, MPI_COMM_WORLD);
}

Bytes Communicator::receive() const {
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

#endif

} // namespace ds
