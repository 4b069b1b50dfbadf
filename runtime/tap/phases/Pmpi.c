// Finds an application's compute phases with no change to it: they are the
// time between its MPI calls. Link this before MPI, or preload it.

#include <ds/tap.h>
#include <mpi.h>

#define COMMUNICATES(name, parameters, ...)                                    \
  int MPI_##name parameters {                                                  \
    ds_communication_begin();                                                  \
    int outcome = PMPI_##name(__VA_ARGS__);                                    \
    ds_communication_end();                                                    \
    return outcome;                                                            \
  }

COMMUNICATES(Send,
             (const void *buffer, int count, MPI_Datatype type, int peer,
              int tag, MPI_Comm comm),
             buffer, count, type, peer, tag, comm)
COMMUNICATES(Ssend,
             (const void *buffer, int count, MPI_Datatype type, int peer,
              int tag, MPI_Comm comm),
             buffer, count, type, peer, tag, comm)
COMMUNICATES(Isend,
             (const void *buffer, int count, MPI_Datatype type, int peer,
              int tag, MPI_Comm comm, MPI_Request *request),
             buffer, count, type, peer, tag, comm, request)
COMMUNICATES(Recv,
             (void *buffer, int count, MPI_Datatype type, int peer, int tag,
              MPI_Comm comm, MPI_Status *status),
             buffer, count, type, peer, tag, comm, status)
COMMUNICATES(Sendrecv,
             (const void *send, int sendCount, MPI_Datatype sendType, int to,
              int sendTag, void *receive, int receiveCount,
              MPI_Datatype receiveType, int peer, int tag, MPI_Comm comm,
              MPI_Status *status),
             send, sendCount, sendType, to, sendTag, receive, receiveCount,
             receiveType, peer, tag, comm, status)
COMMUNICATES(Sendrecv_replace,
             (void *buffer, int count, MPI_Datatype type, int to, int sendTag,
              int peer, int tag, MPI_Comm comm, MPI_Status *status),
             buffer, count, type, to, sendTag, peer, tag, comm, status)
COMMUNICATES(Probe, (int peer, int tag, MPI_Comm comm, MPI_Status *status),
             peer, tag, comm, status)
COMMUNICATES(Wait, (MPI_Request * request, MPI_Status *status), request, status)
COMMUNICATES(Waitall,
             (int count, MPI_Request requests[], MPI_Status statuses[]), count,
             requests, statuses)
COMMUNICATES(Waitany,
             (int count, MPI_Request requests[], int *index,
              MPI_Status *status),
             count, requests, index, status)
COMMUNICATES(Waitsome,
             (int count, MPI_Request requests[], int *done, int indices[],
              MPI_Status statuses[]),
             count, requests, done, indices, statuses)
COMMUNICATES(Test, (MPI_Request * request, int *flag, MPI_Status *status),
             request, flag, status)
COMMUNICATES(Testall,
             (int count, MPI_Request requests[], int *flag,
              MPI_Status statuses[]),
             count, requests, flag, statuses)
COMMUNICATES(Testany,
             (int count, MPI_Request requests[], int *index, int *flag,
              MPI_Status *status),
             count, requests, index, flag, status)
COMMUNICATES(Barrier, (MPI_Comm comm), comm)
COMMUNICATES(Bcast,
             (void *buffer, int count, MPI_Datatype type, int root,
              MPI_Comm comm),
             buffer, count, type, root, comm)
COMMUNICATES(Reduce,
             (const void *send, void *receive, int count, MPI_Datatype type,
              MPI_Op op, int root, MPI_Comm comm),
             send, receive, count, type, op, root, comm)
COMMUNICATES(Allreduce,
             (const void *send, void *receive, int count, MPI_Datatype type,
              MPI_Op op, MPI_Comm comm),
             send, receive, count, type, op, comm)
COMMUNICATES(Scan,
             (const void *send, void *receive, int count, MPI_Datatype type,
              MPI_Op op, MPI_Comm comm),
             send, receive, count, type, op, comm)
COMMUNICATES(Exscan,
             (const void *send, void *receive, int count, MPI_Datatype type,
              MPI_Op op, MPI_Comm comm),
             send, receive, count, type, op, comm)
COMMUNICATES(Reduce_scatter_block,
             (const void *send, void *receive, int count, MPI_Datatype type,
              MPI_Op op, MPI_Comm comm),
             send, receive, count, type, op, comm)
COMMUNICATES(Reduce_scatter,
             (const void *send, void *receive, const int counts[],
              MPI_Datatype type, MPI_Op op, MPI_Comm comm),
             send, receive, counts, type, op, comm)
COMMUNICATES(Gather,
             (const void *send, int sendCount, MPI_Datatype sendType,
              void *receive, int receiveCount, MPI_Datatype receiveType,
              int root, MPI_Comm comm),
             send, sendCount, sendType, receive, receiveCount, receiveType,
             root, comm)
COMMUNICATES(Scatter,
             (const void *send, int sendCount, MPI_Datatype sendType,
              void *receive, int receiveCount, MPI_Datatype receiveType,
              int root, MPI_Comm comm),
             send, sendCount, sendType, receive, receiveCount, receiveType,
             root, comm)
COMMUNICATES(Gatherv,
             (const void *send, int sendCount, MPI_Datatype sendType,
              void *receive, const int receiveCounts[],
              const int receiveOffsets[], MPI_Datatype receiveType, int root,
              MPI_Comm comm),
             send, sendCount, sendType, receive, receiveCounts, receiveOffsets,
             receiveType, root, comm)
COMMUNICATES(Scatterv,
             (const void *send, const int sendCounts[], const int sendOffsets[],
              MPI_Datatype sendType, void *receive, int receiveCount,
              MPI_Datatype receiveType, int root, MPI_Comm comm),
             send, sendCounts, sendOffsets, sendType, receive, receiveCount,
             receiveType, root, comm)
COMMUNICATES(Allgather,
             (const void *send, int sendCount, MPI_Datatype sendType,
              void *receive, int receiveCount, MPI_Datatype receiveType,
              MPI_Comm comm),
             send, sendCount, sendType, receive, receiveCount, receiveType,
             comm)
COMMUNICATES(Alltoall,
             (const void *send, int sendCount, MPI_Datatype sendType,
              void *receive, int receiveCount, MPI_Datatype receiveType,
              MPI_Comm comm),
             send, sendCount, sendType, receive, receiveCount, receiveType,
             comm)
COMMUNICATES(Neighbor_allgather,
             (const void *send, int sendCount, MPI_Datatype sendType,
              void *receive, int receiveCount, MPI_Datatype receiveType,
              MPI_Comm comm),
             send, sendCount, sendType, receive, receiveCount, receiveType,
             comm)
COMMUNICATES(Neighbor_alltoall,
             (const void *send, int sendCount, MPI_Datatype sendType,
              void *receive, int receiveCount, MPI_Datatype receiveType,
              MPI_Comm comm),
             send, sendCount, sendType, receive, receiveCount, receiveType,
             comm)
COMMUNICATES(Allgatherv,
             (const void *send, int sendCount, MPI_Datatype sendType,
              void *receive, const int receiveCounts[],
              const int receiveOffsets[], MPI_Datatype receiveType,
              MPI_Comm comm),
             send, sendCount, sendType, receive, receiveCounts, receiveOffsets,
             receiveType, comm)
COMMUNICATES(Alltoallv,
             (const void *send, const int sendCounts[], const int sendOffsets[],
              MPI_Datatype sendType, void *receive, const int receiveCounts[],
              const int receiveOffsets[], MPI_Datatype receiveType,
              MPI_Comm comm),
             send, sendCounts, sendOffsets, sendType, receive, receiveCounts,
             receiveOffsets, receiveType, comm)
COMMUNICATES(Neighbor_alltoallv,
             (const void *send, const int sendCounts[], const int sendOffsets[],
              MPI_Datatype sendType, void *receive, const int receiveCounts[],
              const int receiveOffsets[], MPI_Datatype receiveType,
              MPI_Comm comm),
             send, sendCounts, sendOffsets, sendType, receive, receiveCounts,
             receiveOffsets, receiveType, comm)
COMMUNICATES(Alltoallw,
             (const void *send, const int sendCounts[], const int sendOffsets[],
              const MPI_Datatype sendTypes[], void *receive,
              const int receiveCounts[], const int receiveOffsets[],
              const MPI_Datatype receiveTypes[], MPI_Comm comm),
             send, sendCounts, sendOffsets, sendTypes, receive, receiveCounts,
             receiveOffsets, receiveTypes, comm)
COMMUNICATES(Win_fence, (int assertion, MPI_Win window), assertion, window)
