// What every method is given, and how it is timed. compare.py makes the input
// and checks the output.
#pragma once

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <functional>
#include <hdf5.h>
#include <string>
#include <sys/mman.h>
#include <unistd.h>
#include <vector>

inline constexpr std::array names = {"px", "py", "pz",  "vx",
                                     "vy", "vz", "mass"};
inline constexpr int warmUpSteps = 3, steps = warmUpSteps + 11;
using Columns = std::array<std::vector<double>, names.size()>;

inline void require(bool holds, const std::string &otherwise) {
  if (!holds) {
    std::fprintf(stderr, "bench-peers: %s\n", otherwise.c_str());
    std::exit(1);
  }
}

inline Columns readInput() {
  Columns columns;
  uint64_t columnBytes = std::filesystem::file_size("input") / columns.size();
  std::ifstream file("input", std::ios::binary);
  for (std::vector<double> &column : columns) {
    column.resize(columnBytes / sizeof(double));
    file.read(reinterpret_cast<char *>(column.data()),
              std::streamsize(columnBytes));
  }
  require(file.good(), "cannot read the input");
  return columns;
}

inline std::string stepFile(int step) {
  return "step-" + std::to_string(step) + ".h5";
}

inline void writeHdf5(const std::string &path, const Columns &columns,
                      hsize_t count, hid_t access = H5P_DEFAULT) {
  hid_t file = H5Fcreate(path.c_str(), H5F_ACC_TRUNC, H5P_DEFAULT, access);
  hid_t space = H5Screate_simple(1, &count, nullptr);
  for (size_t i = 0; i < columns.size(); ++i) {
    hid_t dataset = H5Dcreate2(file, names[i], H5T_NATIVE_DOUBLE, space,
                               H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT);
    require(H5Dwrite(dataset, H5T_NATIVE_DOUBLE, H5S_ALL, H5S_ALL, H5P_DEFAULT,
                     columns[i].data()) >= 0,
            "cannot write " + path);
    H5Dclose(dataset);
  }
  H5Sclose(space);
  H5Fclose(file);
}

/// Branch-free, and in place.
inline size_t keepBox(Columns &columns, double edge) {
  static std::vector<uint32_t> chosen(columns[0].size());
  size_t kept = 0;
  for (uint32_t i = 0; i < chosen.size(); ++i) {
    chosen[kept] = i;
    bool inside = true;
    for (size_t axis = 0; axis < 3; ++axis)
      inside &= int(columns[axis][i] >= 0) & int(columns[axis][i] < edge);
    kept += inside;
  }
  for (std::vector<double> &column : columns)
    for (size_t i = 0; i < kept; ++i)
      column[i] = column[chosen[i]];
  return kept;
}

/// A live reader tells the writer that it has a step, through a pipe that
/// compare.py has made, and then that it has checked it.
inline constexpr const char *receiptPipe = "receipts";

inline void awaitReceipt() {
  static std::ifstream pipe(receiptPipe);
  require(pipe.get() == '.', "the reader has gone");
}

class Receipts {
public:
  /// An `edge` of 1 keeps everything.
  explicit Receipts(double edge) : count(keepBox(expected, edge)) {}

  void send(const Columns &got, size_t records) {
    pipe << '.' << std::flush;
    for (size_t i = 0; i < got.size(); ++i)
      require(records == count &&
                  std::equal(got[i].data(), got[i].data() + count,
                             expected[i].data()),
              "the reader got something else");
    pipe << '.' << std::flush;
  }

private:
  Columns expected = readInput();
  size_t count;
  std::fstream pipe{receiptPipe, std::ios::in | std::ios::out};
};

inline double residentMegabytes() {
  double pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return pages * static_cast<double>(sysconf(_SC_PAGESIZE)) / 1e6;
}

/// Start it once the input is in memory, and before the method has any.
class Stopwatch {
public:
  using Action = std::function<void(int step)>;

  /// `write` returns when the application may go on, and `await` when the step
  /// can be read. Prints the medians of both, and the most memory added.
  void run(
      const Action &write, const Action &await,
      const std::function<void()> &prepare = [] {}) const {
    std::vector<double> blockedMs, usableMs;
    double extraMegabytes = 0;
    for (int step = 0; step < steps; ++step) {
      prepare();
      warmFreeMemory();
      auto start = std::chrono::steady_clock::now();
      auto elapsedMs = [&] {
        return std::chrono::duration<double, std::milli>(
                   std::chrono::steady_clock::now() - start)
            .count();
      };
      write(step);
      double blocked = elapsedMs(), resident = residentMegabytes();
      await(step);
      if (step < warmUpSteps)
        continue;
      usableMs.push_back(elapsedMs());
      blockedMs.push_back(blocked);
      if (step >= steps / 2)
        extraMegabytes = std::max(extraMegabytes, resident - baseMegabytes);
    }
    std::printf("result %f %f %f\n", median(blockedMs), median(usableMs),
                extraMegabytes);
  }

private:
  /// On a virtual machine, a page that has lain free is far slower to touch.
  static void warmFreeMemory() {
    constexpr size_t sizeBytes = 512 << 20;
    munmap(mmap(nullptr, sizeBytes, PROT_READ | PROT_WRITE,
                MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0),
           sizeBytes);
  }

  static double median(std::vector<double> &values) {
    std::ranges::sort(values);
    return values[values.size() / 2];
  }

  double baseMegabytes = residentMegabytes();
};
