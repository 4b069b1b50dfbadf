// The methods that need no ADIOS2.
//
//   bench-peers memcpy|hdf5|ds|ds-alloc

#include "Workload.h"

#include <ds/tap.h>
#include <mpi.h>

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
void timeTap(const Columns &input, bool lends) {
  Stopwatch stopwatch;
  ds_tap *tap = nullptr;
  ds_stream *stream = nullptr;
  check(ds_init(0, 1, nullptr, &tap));
  check(ds_open(tap, "atoms", &stream));
  std::array<const void *, names.size()> columns{};
  auto compute = [&] {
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
      [&](int) { check(ds_flush(stream)); }, compute);
  check(ds_finalize(tap));
}

} // namespace

int main(int argc, char **argv) {
  std::string method = argc == 2 ? argv[1] : "";
  Columns input = readInput();
  if (method == "memcpy")
    timeMemcpy(input);
  else if (method == "hdf5")
    timeHdf5(input);
  else
    timeTap(input, method == "ds-alloc");
  return 0;
}
