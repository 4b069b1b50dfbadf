// ADIOS2, with the settings that make it fastest here, or with our engine.
//
//   bench-peers-adios2 bp5|sst-writer|sst-live|plugin|plugin-in-place
//   bench-peers-adios2 sst-reader|sst-live-reader EDGE

#include "Workload.h"

#include <adios2.h>
#include <thread>
#include <utility>

namespace {

const adios2::Params sstSettings = {{"DataTransport", "WAN"},
                                    {"SpeculativePreloadMode", "OFF"}};

adios2::IO declare(adios2::ADIOS &adios, const std::string &engine,
                   const adios2::Params &settings) {
  adios2::IO io = adios.DeclareIO("atoms");
  io.SetEngine(engine);
  io.SetParameters(settings);
  return io;
}

/// BP5 has none: it waits for its background write in the next BeginStep.
std::string fileToAwait(const std::string &kind, int step) {
  std::string digits = std::to_string(step);
  return kind == "SST" ? stepFile(step)
         : kind == "plugin"
             ? "out/atoms/step-" + std::string(8 - digits.size(), '0') +
                   digits + ".h5"
             : "";
}

void timeWriter(const Columns &input, const std::string &kind,
                const adios2::Params &settings, bool isLive = false) {
  Stopwatch stopwatch;
  adios2::ADIOS adios;
  adios2::IO io = declare(adios, kind, settings);
  size_t count = input[0].size();
  for (const char *name : names)
    io.DefineVariable<double>(name, {count}, {0}, {count});
  adios2::Engine engine = io.Open("atoms", adios2::Mode::Write);
  engine.BeginStep();
  stopwatch.run(
      [&](int) {
        for (size_t i = 0; i < input.size(); ++i)
          engine.Put(names[i], input[i].data());
        engine.EndStep();
      },
      [&](int step) {
        if (isLive)
          awaitReceipt();
        std::string file = isLive ? "" : fileToAwait(kind, step);
        while (!file.empty() && !std::filesystem::exists(file))
          std::this_thread::sleep_for(std::chrono::microseconds(200));
        engine.BeginStep();
      },
      [&, isFirst = true]() mutable {
        if (!std::exchange(isFirst, false) && isLive)
          awaitReceipt();
      });
  if (isLive)
    awaitReceipt();
  engine.EndStep();
  engine.Close();
}

/// Calls `visit` on each of the steps.
void read(const std::string &kind, const adios2::Params &settings,
          const std::function<void(int, Columns &)> &visit) {
  adios2::ADIOS adios;
  adios2::IO io = declare(adios, kind, settings);
  adios2::Engine engine = io.Open("atoms", adios2::Mode::Read);
  Columns columns;
  int step = 0;
  for (; engine.BeginStep() == adios2::StepStatus::OK; ++step) {
    for (size_t i = 0; step < steps && i < columns.size(); ++i)
      engine.Get(names[i], columns[i]);
    engine.EndStep();
    if (step < steps)
      visit(step, columns);
  }
  engine.Close();
  require(step >= steps, "steps are missing");
}

} // namespace

int main(int argc, char **argv) {
  std::string role = argc > 1 ? argv[1] : "";
  if (role == "sst-reader" && argc == 3) {
    read("SST", sstSettings, [&](int step, Columns &columns) {
      writeHdf5("draft", columns, keepBox(columns, std::stod(argv[2])));
      std::filesystem::rename("draft", stepFile(step));
    });
    return 0;
  }
  if (role == "sst-live-reader" && argc == 3) {
    double edge = std::stod(argv[2]);
    Receipts receipts(edge);
    read("SST", sstSettings, [&](int, Columns &columns) {
      receipts.send(columns,
                    edge < 1 ? keepBox(columns, edge) : columns[0].size());
    });
    return 0;
  }
  Columns input = readInput();
  if (role == "sst-writer" || role == "sst-live") {
    timeWriter(input, "SST", sstSettings, role == "sst-live");
    return 0;
  }
  if (role.starts_with("plugin")) {
    timeWriter(input, "plugin",
               {{"PluginName", "DataServices"},
                {"PluginLibrary", "ds-adios2"},
                {"Records", "*"},
                {"ReadInPlace", role == "plugin" ? "false" : "true"}});
    return 0;
  }
  timeWriter(input, "BP5",
             {{"AsyncWrite", "true"},
              {"StatsLevel", "0"},
              {"AggregationType", "EveryoneWrites"},
              {"NumAggregators", "2"}});
  read("BP5", {}, [&](int, const Columns &stored) {
    require(stored == input, "BP5 stored something else");
  });
  return 0;
}
