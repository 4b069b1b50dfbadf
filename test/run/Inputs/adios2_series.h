// Writes an openPMD series through ADIOS2, in the way of openPMD-api. Only rank
// 0 defines attributes, and it has no ions.
#pragma once

#include <adios2.h>
#include <vector>

class SeriesWriter {
public:
  SeriesWriter(adios2::ADIOS &adios, size_t number, const std::string &file,
               const std::string &encoding, size_t rank, size_t ranks)
      : io(adios.DeclareIO("IO_" + std::to_string(number))), rank(rank),
        ranks(ranks) {
    adios2::IO chosen = adios.AtIO("sim");
    io.SetEngine(chosen.EngineType());
    io.SetParameters(chosen.Parameters());
    io.SetParameter("CollectiveMetadata", "On");
    engine = io.Open(file, adios2::Mode::Write);
    engine.BeginStep();
    for (auto [name, text] : {std::pair{"/openPMD", "1.1.0"},
                              {"/basePath", "/data/%T/"},
                              {"/meshesPath", "meshes/"},
                              {"/particlesPath", "particles/"},
                              {"/iterationEncoding", encoding.c_str()}})
      describe<std::string>(name, {text});
  }

  void write(size_t iteration) {
    base = "/data/" + std::to_string(iteration) + "/";
    describe<long double>("time", {0.5 * double(iteration)});
    // The ranks' rows are in the opposite order.
    writeSpecies("electrons", iteration, ranks, ranks - 1 - rank);
    writeSpecies("ions", iteration, ranks - 1, rank - 1);
  }

  void close() {
    engine.EndStep();
    engine.Close();
  }

private:
  static constexpr size_t each = 8;

  template <class T>
  void describe(const std::string &name, const std::vector<T> &values) {
    if (rank == 0)
      io.DefineAttribute(name[0] == '/' ? name : base + name, values.data(),
                         values.size());
  }

  template <class T>
  void put(const std::string &name, size_t shares, size_t share,
           const std::vector<T> &values, double unit = 1) {
    describe<double>(name + "/unitSI", {unit});
    size_t count = values.size();
    if (share < shares)
      engine.Put(io.DefineVariable<T>(base + name, {shares * count},
                                      {share * count}, {count}),
                 values.data(), adios2::Mode::Sync);
  }

  /// Particle n is at x = n + iteration / 100, as a cell and a place within it.
  void writeSpecies(const std::string &name, size_t iteration, size_t shares,
                    size_t share) {
    std::string path = "particles/" + name + "/";
    std::vector<int32_t> cells;
    for (size_t i = 0; i < each; ++i)
      cells.push_back(int32_t(2 * (share * each + i)));
    put(path + "position/x", shares, share,
        std::vector<double>(each, double(iteration)), 0.01);
    put(path + "positionOffset/x", shares, share, cells, 0.5);
    describe<double>(path + "mass/value", {3});
    describe<double>(path + "mass/unitSI", {2});
    describe<uint64_t>(path + "mass/shape", {shares * each});
    for (const char *record : {"position", "positionOffset", "mass"})
      describe<double>(path + record + "/unitDimension",
                       std::vector<double>(7));
    path += "particlePatches/";
    put<uint64_t>(path + "numParticles", shares, share, {each});
    put<uint64_t>(path + "numParticlesOffset", shares, share, {share * each});
    put<uint64_t>(path + "offset/x", shares, share, {share * each * 2}, 0.5);
    put<uint64_t>(path + "extent/x", shares, share, {each * 2}, 0.5);
  }

  adios2::IO io;
  adios2::Engine engine;
  std::string base;
  size_t rank, ranks;
};
