// ds-lammps: LAMMPS's own program, with its atoms as a stream.

#include "Ending.h"
#include "Failure.h"
#include "Streamer.h"
#include "tools/CommandLine.h"

#define LAMMPS_LIB_MPI
#include <cstring>
#include <ds/tap_mpi.h>
#include <lammps/comm.h>
#include <lammps/input.h>
#include <lammps/library.h>
#include <unistd.h>

#if __has_include(<lammps/exceptions.h>)
#include <lammps/exceptions.h>
#endif

using namespace ds;
using namespace ds::lammps;

namespace {

constexpr const char *footer =
    R"(Options with one dash are LAMMPS's, such as -in, -var, -log and -screen.
With no -in, the script is read from standard input.

Values:
  id type mol                     integers
  x v f xu xs image               vectors of 3; xu is unwrapped, xs scaled
  mu omega angmom torque          vectors of 3, if the atoms have them
  q mass radius vx ...            whatever `compute property/atom` knows
  c_ID c_ID[N] f_ID f_ID[N]       a per-atom compute or fix, whole or column N
  v_NAME                          an atom-style variable
  g_NAME                          1 for the atoms of a group, else 0
  FIELD=VALUE                     any of these, under another name

Attributes:
  press temp pe vol ...           a thermo keyword
  c_ID c_ID[N] f_ID f_ID[N]       a global compute or fix, or element N of its vector
  v_NAME                          an equal-style or vector-style variable
  ATTRIBUTE=VALUE                 any of these, under another name

Examples:
  ds run -- mpiexec -n 4 ds-lammps -in in.melt
  ds run -- ds-lammps --every 25 --values id,x,pe=c_pe -in in.melt -var cells 10)";

struct Options {
  int every = 100;
  bool isStrict = false;
  std::string stream = "atoms", script;
  std::vector<Value> values;
  std::vector<Global> globals;
  /// For LAMMPS, from the program's name on.
  std::vector<char *> passedOn;
};

/// Takes out LAMMPS's options, and returns ours.
std::vector<char *> sortArguments(int argc, char **argv, Options &options) {
  std::vector<char *> ours = options.passedOn = {argv[0]};
  for (int i = 1; i < argc; ++i) {
    std::string_view word = argv[i];
    bool hasNext = i + 1 < argc;
    if ((word == "-in" || word == "-i") && hasNext) {
      options.script = argv[++i];
    } else if (word.starts_with("--") || word == "-h") {
      ours.push_back(argv[i]);
      if (hasNext && (word == "--every" || word == "--values" ||
                      word == "--attributes" || word == "--stream"))
        ours.push_back(argv[++i]);
    } else {
      options.passedOn.push_back(argv[i]);
    }
  }
  return ours;
}

// These throw what CLI11 reports as bad usage.

template <class Item>
std::vector<Item> parseItems(const char *option,
                             const std::vector<std::string> &texts) {
  std::vector<Item> items;
  std::set<std::string> names;
  for (const std::string &text : texts) {
    try {
      items.emplace_back(CLI::detail::trim_copy(text));
    } catch (const std::invalid_argument &mistake) {
      throw CLI::ValidationError(option, mistake.what());
    }
    if (const std::string &name = items.back().name.stored;
        !names.insert(name).second)
      throw CLI::ValidationError(option, "'" + name + "' is there twice");
  }
  return items;
}

void checkScript(const Options &options) {
  bool hasBareWord =
      options.passedOn.size() > 1 && options.passedOn[1][0] != '-';
  if (options.script.empty() && (hasBareWord || isatty(STDIN_FILENO)))
    throw CLI::ValidationError(
        "name the input script with -in SCRIPT, or send it to standard input");
  for (std::string_view word : options.passedOn)
    if (word == "-partition" || word == "-p")
      throw CLI::ValidationError(
          "-partition is not supported: a stream is one system of atoms");
}

std::optional<int> parseOptions(int argc, char **argv, Options &options) {
  CLI::App app("Runs a LAMMPS input script, unchanged, and writes its atoms as "
               "a stream.",
               "ds-lammps");
  std::vector<std::string> values = {"id", "type", "x", "v"}, attributes;
  app.add_option("--every", options.every,
                 "Write at timesteps that are multiples of this (100)")
      ->type_name("N")
      ->check(CLI::Range(1, INT_MAX).description(""));
  app.add_option("--values", values,
                 "What to write of each atom, with commas (id,type,x,v)")
      ->type_name("VALUE")
      ->delimiter(',');
  app.add_option("--attributes", attributes,
                 "What to write of the whole system, with commas")
      ->type_name("VALUE")
      ->delimiter(',');
  app.add_option("--stream", options.stream, "The stream's name (atoms)")
      ->type_name("NAME");
  app.add_flag("--strict", options.isStrict,
               "Stop at a run for which a value is not defined");
  app.footer(footer);
  app.callback([&] {
    options.values = parseItems<Value>("--values", values);
    options.globals = parseItems<Global>("--attributes", attributes);
    checkScript(options);
  });
  std::vector<char *> ours = sortArguments(argc, argv, options);
  return parseCommandLine(app, int(ours.size()), ours.data());
}

// These say whether the script has run to its end. A LAMMPS that is built
// without exceptions does not return otherwise.

bool runFile(void *handle, const char *script) {
  lammps_file(handle, script);
  if (!lammps_has_error(handle))
    return true;
  constexpr int onOneRank = 2;
  char message[1024] = "";
  if (lammps_get_last_error_message(handle, message, sizeof(message)) ==
      onOneRank)
    abortJob(message);
  return false;
}

/// LAMMPS's C interface has no call for this.
bool runStandardInput(LAMMPS_NS::LAMMPS &lammps) {
#if __has_include(<lammps/exceptions.h>)
  try {
    lammps.input->file();
  } catch (const LAMMPS_NS::LAMMPSAbortException &onOneRank) {
    abortJob(onOneRank.what());
  } catch (const LAMMPS_NS::LAMMPSException &) {
    return false;
  }
#else
  lammps.input->file();
#endif
  return true;
}

int runScript(void *handle, Options &options) {
  const char *script =
      options.script.empty() ? nullptr : options.script.c_str();
  auto &lammps = *static_cast<LAMMPS_NS::LAMMPS *>(handle);
  if (lammps.comm->me == 0 && script && access(script, R_OK) != 0)
    abortJob("cannot read " + options.script + ": " + std::strerror(errno));
  ds_tap *tap = nullptr;
  ds_stream *stream = nullptr;
  if (ds_init_mpi(MPI_COMM_WORLD, nullptr, &tap) != DS_OK ||
      ds_open(tap, options.stream.c_str(), &stream) != DS_OK)
    abortJob(ds_last_error());
  closeAtEnd(tap);
  Streamer streamer(lammps, stream, std::move(options.values),
                    std::move(options.globals), options.every,
                    options.isStrict);
  checkAtEnd([&] {
    return streamer.hasWritten()
               ? ""
               : "nothing was written: no run reached a multiple of " +
                     std::to_string(options.every) +
                     " steps with all of --values and --attributes defined";
  });
  bool hasRun = script ? runFile(handle, script) : runStandardInput(lammps);
  return finish(hasRun ? 0 : exitFailure);
}

} // namespace

int main(int argc, char **argv) {
  Options options;
  if (std::optional<int> status = parseOptions(argc, argv, options))
    return *status;

  MPI_Init(nullptr, nullptr);
  watchForEnd();
  void *handle = lammps_open(int(options.passedOn.size()),
                             options.passedOn.data(), MPI_COMM_WORLD, nullptr);
  int status = handle ? runScript(handle, options) : finish(exitFailure);
  if (handle)
    lammps_close(handle);
  MPI_Finalize();
  return status;
}
