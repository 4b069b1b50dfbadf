// Writes a checkpoint of 80 fields on a 2-D process grid, as CHIMERA does,
// through a tap and then with parallel HDF5. For each step, rank 0 prints the
// seconds that the slowest rank was blocked by each way of writing.
//
//   bench-checkpoint BYTES_PER_RANK STEPS

#include <array>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <ds/tap_mpi.h>
#include <hdf5.h>
#include <string>
#include <unistd.h>
#include <vector>

namespace {

constexpr int fieldCount = 80, dims = 3;
/// The last dimension, which is not divided.
constexpr int64_t radialZones = 32;

void require(bool holds, const char *why) {
  if (holds)
    return;
  std::fprintf(stderr, "bench-checkpoint: %s\n", why);
  MPI_Abort(MPI_COMM_WORLD, 1);
}

void check(int status) { require(status == DS_OK, ds_last_error()); }

hid_t checked(hid_t result) {
  require(result >= 0, "HDF5 failed");
  return result;
}

/// Every tenth is of floats, and every fourth has ghosts.
struct Field {
  std::string name;
  ds_box box{};
  std::vector<double> doubles;
  std::vector<float> floats;

  static bool isSingle(int number) { return number % 10 == 9; }

  Field(int number, const ds_box &owned)
      : name("field" + std::to_string(number)), box(owned) {
    size_t cells = 1;
    for (int d = 0; d < dims; ++d) {
      box.ghost_lo[d] = box.ghost_hi[d] = number % 4 == 0 && d < 2;
      cells *= inMemory(d);
    }
    isSingle(number) ? floats.resize(cells) : doubles.resize(cells);
  }

  hsize_t inMemory(int d) const {
    return box.ghost_lo[d] + box.count[d] + box.ghost_hi[d];
  }
  const void *data() const {
    return floats.empty() ? static_cast<const void *>(doubles.data())
                          : floats.data();
  }
  void fill(uint64_t &state) {
    auto next = [&] {
      state = state * 6364136223846793005 + 1442695040888963407;
      return double(state >> 11) * 0x1p-53;
    };
    for (double &value : doubles)
      value = next();
    for (float &value : floats)
      value = float(next());
  }
};

using Fields = std::vector<Field>;

Fields makeFields(double bytesPerRank, int rank, int ranks) {
  std::array<int, 2> grid{};
  MPI_Dims_create(ranks, 2, grid.data());
  double rayBytes = 0;
  for (int number = 0; number < fieldCount; ++number)
    rayBytes += radialZones * (Field::isSingle(number) ? 4 : 8);
  double rays = std::max(bytesPerRank / rayBytes, 1.0);
  auto rows = int64_t(std::sqrt(rays));
  int64_t columns = std::lround(rays / double(rows));
  ds_box owned{.dims = dims,
               .global = {rows * grid[0], columns * grid[1], radialZones},
               .offset = {rows * (rank / grid[1]), columns * (rank % grid[1])},
               .count = {rows, columns, radialZones}};
  Fields fields;
  for (int number = 0; number < fieldCount; ++number)
    fields.emplace_back(number, owned);
  return fields;
}

void writeThroughTap(ds_stream *stream, int64_t step, const Fields &fields) {
  check(ds_begin(stream, step));
  for (const Field &field : fields)
    check(ds_put_grid(stream, field.name.c_str(),
                      field.floats.empty() ? DS_F64 : DS_F32, field.data(),
                      &field.box));
  check(ds_end(stream));
}

void writeDataset(hid_t file, hid_t transfer, const Field &field) {
  std::array<hsize_t, dims> global{}, offset{}, count{}, memory{}, ghosts{};
  for (int d = 0; d < dims; ++d) {
    global[d] = field.box.global[d];
    offset[d] = field.box.offset[d];
    count[d] = field.box.count[d];
    memory[d] = field.inMemory(d);
    ghosts[d] = field.box.ghost_lo[d];
  }
  hid_t type = field.floats.empty() ? H5T_NATIVE_DOUBLE : H5T_NATIVE_FLOAT;
  hid_t inFile = H5Screate_simple(dims, global.data(), nullptr);
  hid_t inMemory = H5Screate_simple(dims, memory.data(), nullptr);
  hid_t dataset = checked(H5Dcreate2(file, field.name.c_str(), type, inFile,
                                     H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT));
  H5Sselect_hyperslab(inFile, H5S_SELECT_SET, offset.data(), nullptr,
                      count.data(), nullptr);
  H5Sselect_hyperslab(inMemory, H5S_SELECT_SET, ghosts.data(), nullptr,
                      count.data(), nullptr);
  checked(H5Dwrite(dataset, type, inMemory, inFile, transfer, field.data()));
  H5Dclose(dataset);
  H5Sclose(inMemory);
  H5Sclose(inFile);
}

void writeDirectly(const char *path, H5FD_mpio_xfer_t mode,
                   const Fields &fields) {
  hid_t access = H5Pcreate(H5P_FILE_ACCESS);
  hid_t transfer = H5Pcreate(H5P_DATASET_XFER);
  H5Pset_fapl_mpio(access, MPI_COMM_WORLD, MPI_INFO_NULL);
  H5Pset_dxpl_mpio(transfer, mode);
  hid_t file = checked(H5Fcreate(path, H5F_ACC_EXCL, H5P_DEFAULT, access));
  for (const Field &field : fields)
    writeDataset(file, transfer, field);
  checked(H5Fclose(file));
  H5Pclose(transfer);
  H5Pclose(access);
}

template <class Write>
double secondsBlocked(Write write) {
  MPI_Barrier(MPI_COMM_WORLD);
  double start = MPI_Wtime();
  write();
  double seconds = MPI_Wtime() - start;
  MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
  return seconds;
}

} // namespace

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  require(argc == 3, "usage: bench-checkpoint BYTES_PER_RANK STEPS");
  int rank = 0, ranks = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  Fields fields = makeFields(std::strtod(argv[1], nullptr), rank, ranks);
  ds_tap *tap = nullptr;
  ds_stream *stream = nullptr;
  check(ds_init_mpi(MPI_COMM_WORLD, nullptr, &tap));
  check(ds_open(tap, "checkpoint", &stream));

  uint64_t state = rank + 1;
  for (long step = 0; step < std::strtol(argv[2], nullptr, 10); ++step) {
    for (Field &field : fields)
      field.fill(state);
    double tapped =
        secondsBlocked([&] { writeThroughTap(stream, step, fields); });
    // So that the stager's work does not slow HDF5.
    check(ds_flush(stream));
    auto direct = [&](const char *path, H5FD_mpio_xfer_t mode) {
      if (rank == 0)
        unlink(path);
      return secondsBlocked([&] { writeDirectly(path, mode, fields); });
    };
    double collective = direct("collective.h5", H5FD_MPIO_COLLECTIVE);
    double independent = direct("independent.h5", H5FD_MPIO_INDEPENDENT);
    if (rank == 0)
      std::printf("blocked %g %g %g\n", tapped, collective, independent);
  }
  check(ds_finalize(tap));
  MPI_Finalize();
  return 0;
}
