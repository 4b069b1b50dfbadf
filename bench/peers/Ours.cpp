// The methods that need no ADIOS2.
//
//   bench-peers memcpy|hdf5|ds|ds-alloc|ds-live
//   bench-peers ds-reader EDGE

#include "Workload.h"

#include <ds/read.h>
#include <mpi.h>
#include <utility>

namespace {

void timeMemcpy(const Columns &input) {
  Stopwatch stopwatch;
  Columns copy = input;
  stopwatch.run(
      [&](int) {
        for (size_t i = 0; i < input.size(); ++i)
          std::memcpy(copy[i].data(), input[i].data(),
                      input[i].size() * sizeof(double));
      },
      [](int) {});
  require(copy == input, "the copy is wrong");
}

void timeHdf5([[maybe_unused]] const Columns &input) {
#ifdef H5_HAVE_PARALLEL
  MPI_Init(nullptr, nullptr);
  Stopwatch stopwatch;
  hid_t access = H5Pcreate(H5P_FILE_ACCESS);
  H5Pset_fapl_mpio(access, MPI_COMM_WORLD, MPI_INFO_NULL);

  stopwatch.run(
      [&](int step) {
        writeHdf5(stepFile(step), input, input[0].size(), access);
      },
      [](int) {});

  H5Pclose(access);
  MPI_Finalize();
#else
  require(false, "this HDF5 is not parallel");
#endif
}

void check(int status) {
  require(status == DS_OK, status ? ds_last_error() : "");
}

/// With `lends`, the application's results go straight into the tap's buffer,
/// between the timed spans, as its own work would put them there.
void timeTap(const Columns &input, bool lends, bool isLive) {
  Stopwatch stopwatch;
  ds_tap *tap = nullptr;
  ds_stream *stream = nullptr;
  check(ds_init(0, 1, nullptr, &tap));
  check(ds_open(tap, "atoms", &stream));
  std::array<const void *, names.size()> columns{};
  auto compute = [&, isFirst = true]() mutable {
    if (!std::exchange(isFirst, false) && isLive)
      awaitReceipt();
    for (size_t i = 0; i < columns.size(); ++i) {
      void *loan = nullptr;
      size_t sizeBytes = input[i].size() * sizeof(double);
      if (lends)
        check(ds_alloc(stream, sizeBytes, &loan));
      columns[i] = lends ? std::memcpy(loan, input[i].data(), sizeBytes)
                         : input[i].data();
    }
  };
  stopwatch.run(
      [&](int step) {
        check(ds_begin(stream, step));
        for (size_t i = 0; i < columns.size(); ++i)
          check(ds_put(stream, names[i], DS_F64, columns[i], input[i].size(), 1,
                       0));
        check(ds_end(stream));
      },
      [&](int) { isLive ? awaitReceipt() : check(ds_flush(stream)); }, compute);
  if (isLive)
    awaitReceipt();
  check(ds_finalize(tap));
}

void follow(double edge) {
  auto checkRead = [](int status) {
    require(status == DS_OK, status ? ds_read_last_error() : "");
  };
  Receipts receipts(edge);
  Columns columns;
  ds_reader *reader = nullptr;
  ds_step *step = nullptr;
  checkRead(ds_read_open("out", "atoms", 0, &reader));
  for (int64_t last = -1; ds_read_next(reader, last, -1, &step) == DS_OK;
       ds_read_release(step)) {
    const ds_step_info *info = nullptr;
    checkRead(ds_describe(step, &info));
    last = info->number;
    for (size_t i = 0; i < columns.size(); ++i) {
      columns[i].resize(info->records);
      checkRead(ds_get(step, names[i], DS_F64, columns[i].data(), 0,
                       info->records, 1, 0));
    }
    receipts.send(columns, info->records);
  }
  ds_read_close(reader);
}

} // namespace

int main(int argc, char **argv) {
  std::string method = argc > 1 ? argv[1] : "";
  if (method == "ds-reader" && argc == 3) {
    follow(std::stod(argv[2]));
    return 0;
  }
  Columns input = readInput();
  if (method == "memcpy")
    timeMemcpy(input);
  else if (method == "hdf5")
    timeHdf5(input);
  else
    timeTap(input, method == "ds-alloc", method == "ds-live");
  return 0;
}
