// ds-lammps: LAMMPS's own program, with its atoms as a stream.

#include "Failure.h"
#include "Streamer.h"
#include "tools/CommandLine.h"

#define LAMMPS_LIB_MPI
#include <cstring>
#include <ds/tap_mpi.h>
#include <lammps/library.h>
#include <unistd.h>

using namespace ds;
using namespace ds::lammps;

namespace {

constexpr const char *footer =
    R"(Options with one dash are LAMMPS's, such as -in (required), -var, -log and -screen.

Values:
  id type mol                     integers
  x v f xu xs image               vectors of 3; xu is unwrapped, xs scaled
  mu omega angmom torque          vectors of 3, if the atoms have them
  q mass radius vx ...            whatever `compute property/atom` knows
  c_ID c_ID[N] f_ID f_ID[N]       a per-atom compute or fix, whole or column N
  v_NAME                          an atom-style variable
  FIELD=VALUE                     any of these, under another name

Examples:
  ds run -- mpiexec -n 4 ds-lammps -in in.melt
  ds run -- ds-lammps --every 25 --values id,x,pe=c_pe -in in.melt -var cells 10)";

struct Options {
  int every = 100;
  bool isStrict = false;
  std::string stream = "atoms", script;
  std::vector<Value> values;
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
      if (hasNext &&
          (word == "--every" || word == "--values" || word == "--stream"))
        ours.push_back(argv[++i]);
    } else {
      options.passedOn.push_back(argv[i]);
    }
  }
  return ours;
}

/// Throws what CLI11 reports as bad usage.
void finishOptions(const std::vector<std::string> &values, Options &options) {
  std::set<std::string> fields;
  for (const std::string &text : values) {
    try {
      options.values.emplace_back(CLI::detail::trim_copy(text));
    } catch (const std::invalid_argument &mistake) {
      throw CLI::ValidationError("--values", mistake.what());
    }
    const std::string &field = options.values.back().field();
    if (!fields.insert(field).second)
      throw CLI::ValidationError("--values", "'" + field + "' is there twice");
  }
  if (options.script.empty())
    throw CLI::ValidationError("name the input script with -in SCRIPT");
  for (std::string_view word : options.passedOn)
    if (word == "-partition" || word == "-p")
      throw CLI::ValidationError(
          "-partition is not supported: a stream is one system of atoms");
}

std::optional<int> parseOptions(int argc, char **argv, Options &options) {
  CLI::App app("Runs a LAMMPS input script, unchanged, and writes its atoms as "
               "a stream.",
               "ds-lammps");
  std::vector<std::string> values = {"id", "type", "x", "v"};
  app.add_option("--every", options.every,
                 "Write at timesteps that are multiples of this (100)")
      ->type_name("N")
      ->check(CLI::Range(1, INT_MAX).description(""));
  app.add_option("--values", values,
                 "What to write of each atom, with commas (id,type,x,v)")
      ->type_name("VALUE")
      ->delimiter(',');
  app.add_option("--stream", options.stream, "The stream's name (atoms)")
      ->type_name("NAME");
  app.add_flag("--strict", options.isStrict,
               "Stop at a run for which a value is not defined");
  app.footer(footer);
  app.callback([&] { finishOptions(values, options); });
  std::vector<char *> ours = sortArguments(argc, argv, options);
  return parseCommandLine(app, int(ours.size()), ours.data());
}

ds_tap *tap = nullptr;
int rank = 0;
enum class Stage { Opening, Running, Done } stage = Stage::Opening;

/// Flushes the tap, and says what went wrong. Returns the exit status.
int finish(int status) {
  if (std::exchange(stage, Stage::Done) == Stage::Opening)
    return status == 0 ? 0 : exitUsage;
  if (status != 0 && rank == 0)
    printError(reasonForFailure.empty()
                   ? "the script failed; see LAMMPS's screen output or log"
                   : reasonForFailure);
  if (ds_finalize(tap) == DS_OK)
    return status;
  printError(ds_last_error());
  return exitFailure;
}

/// For LAMMPS's errors, and a script's `quit`.
void finishOnExit() {
  on_exit(
      [](int status, void *) {
        if (stage == Stage::Done)
          return;
        if (int wanted = finish(status); wanted != status) {
          std::fflush(nullptr);
          _exit(wanted);
        }
      },
      nullptr);
}

int runScript(void *handle, Options &options) {
  if (rank == 0 && access(options.script.c_str(), R_OK) != 0)
    abortJob("cannot read " + options.script + ": " + std::strerror(errno));
  ds_stream *stream = nullptr;
  if (ds_init_mpi(MPI_COMM_WORLD, nullptr, &tap) != DS_OK ||
      ds_open(tap, options.stream.c_str(), &stream) != DS_OK)
    abortJob(ds_last_error());
  stage = Stage::Running;
  // Again, to come before the tap's own handler, which warns.
  finishOnExit();

  auto &lammps = *static_cast<LAMMPS_NS::LAMMPS *>(handle);
  Streamer streamer(lammps, stream, std::move(options.values), options.every,
                    options.isStrict);
  lammps_file(handle, options.script.c_str());

  if (lammps_has_error(handle)) {
    constexpr int onOneRank = 2;
    char message[1024] = "";
    if (lammps_get_last_error_message(handle, message, sizeof(message)) ==
        onOneRank)
      abortJob(message);
    return exitFailure;
  }
  if (streamer.hasWritten())
    return 0;
  reasonForFailure = "nothing was written: no run reached a multiple of " +
                     std::to_string(options.every) +
                     " steps with all of --values defined";
  return exitFailure;
}

} // namespace

int main(int argc, char **argv) {
  Options options;
  if (std::optional<int> status = parseOptions(argc, argv, options))
    return *status;

  MPI_Init(nullptr, nullptr);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  finishOnExit();
  void *handle = lammps_open(int(options.passedOn.size()),
                             options.passedOn.data(), MPI_COMM_WORLD, nullptr);
  int status = finish(handle ? runScript(handle, options) : exitFailure);
  if (handle)
    lammps_close(handle);
  MPI_Finalize();
  return status;
}
