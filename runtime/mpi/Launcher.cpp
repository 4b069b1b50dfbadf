#include "runtime/mpi/Launcher.h"

#include "runtime/config/Config.h"
#include "runtime/support/Allocation.h"

#include <cstdlib>
#include <unistd.h>

#ifndef DS_WITHOUT_MPI
#include <mpi.h>
#endif

namespace ds {
namespace {

std::vector<std::string> mpiexecFor(const std::string &mpiexec,
                                    uint32_t processes) {
  std::string count = std::to_string(processes);
#ifdef OPEN_MPI
  // Whoever runs `ds run` as root, or beside ranks on every core, has meant to.
  std::vector<std::string> words = {mpiexec, "--oversubscribe", "--bind-to",
                                    "none"};
  // These segments have no names, so a kill leaves none behind.
  words.insert(words.end(), {"--mca", "shmem", "sysv"});
  if (geteuid() == 0)
    words.emplace_back("--allow-run-as-root");
  if (processes == onePerNode)
    words.insert(words.end(), {"--map-by", "ppr:1:node"});
  else
    words.insert(words.end(),
                 {"-n", count, "--host", "localhost:" + count, "--mca", "btl",
                  "^tcp", "--mca", "oob_tcp_if_include", "lo"});
  return words;
#else
  if (processes == onePerNode)
    return {mpiexec, "-ppn", "1"};
  return {mpiexec, "-n", count, "-hosts", "localhost"};
#endif
}

/// Each count is given, since srun would otherwise take the job's.
std::vector<std::string> srunFor(const std::string &srun, uint32_t processes) {
  bool isPerNode = processes == onePerNode;
  long nodes =
      isPerNode ? firstNumberIn({"SLURM_JOB_NUM_NODES"}).value_or(1) : 1;
  long each = isPerNode ? 1 : processes;
  return {srun,
          "--overcommit",
          "--input=0",
          "--kill-on-bad-exit",
          "--nodes=" + std::to_string(nodes),
          "--ntasks=" + std::to_string(nodes * each),
          "--ntasks-per-node=" + std::to_string(each)};
}

} // namespace

std::vector<std::string> defaultLauncher(uint32_t processes) {
  const char *chosen = std::getenv("DS_MPIEXEC");
  std::string program = chosen ? chosen : DS_MPIEXEC;
  std::vector<std::string> words = Path(program).filename() == "srun"
                                       ? srunFor(program, processes)
                                       : mpiexecFor(program, processes);
  // Under Slurm, mpiexec reaches the nodes with an srun, which would otherwise
  // hold their cores and keep the application's waiting for ever.
  if (std::getenv("SLURM_JOB_ID"))
    words.insert(words.begin(), {"env", "SLURM_OVERLAP=1"});
  return words;
}

std::vector<std::string> fillIn(std::vector<std::string> words,
                                const Placeholders &placeholders) {
  for (std::string &word : words)
    for (size_t at = 0; at < word.size(); ++at)
      for (const auto &[name, value] : placeholders)
        if (word.compare(at, name.size(), name) == 0) {
          word.replace(at, name.size(), value);
          at += value.size() - 1;
          break;
        }
  return words;
}

void forgetOwnLaunch() {
  std::vector<std::string> names;
  for (char **each = environ; *each; ++each)
    for (std::string_view variable = *each;
         const char *prefix :
         {"OMPI_COMM_", "OMPI_UNIVERSE_", "OMPI_APP_", "OMPI_NUM_APP_",
          "OMPI_FIRST_", "OMPI_MCA_orte_", "OMPI_MCA_ess", "OMPI_MCA_pmix",
          "PMIX_", "PMI_", "SLURM_STEP_"})
      if (variable.starts_with(prefix))
        names.emplace_back(variable.substr(0, variable.find('=')));
  for (const std::string &name : names)
    unsetenv(name.c_str());
}

} // namespace ds
