// Gathers what a stager must have before it can serve.

#include "runtime/journal/FolderAnchor.h"
#include "runtime/stager/planner/Schedule.h"
#include "runtime/stager/server/ServerImpl.h"

#include <cstring>
#include <sched.h>

namespace ds {
namespace {

/// The last core is the one that a launcher gives to a rank last.
Status pinToCore(const StagingConfig &config) {
  cpu_set_t cores;
  if ((!config.core && config.stagers != onePerNode) ||
      sched_getaffinity(0, sizeof(cores), &cores) != 0)
    return {};
  uint32_t core = config.core.value_or(CPU_SETSIZE - 1);
  while (!config.core && !CPU_ISSET(core, &cores))
    --core;
  CPU_ZERO(&cores);
  CPU_SET(core, &cores);
  if (sched_setaffinity(0, sizeof(cores), &cores) == 0)
    return {};
  return errorAt(config.coreOrigin, "the stager may not run on core " +
                                        std::to_string(core) + " of this host");
}

/// Also sets how this process is scheduled, and on which core.
Expected<Start> prepareToServe(const Config &config, const std::string &run,
                               TreeRank treeRank, const Secret &secret) {
  // Otherwise an offer can wake the stager on its sender's core, which it then
  // takes for a millisecond or two. Threads and the compiler inherit both.
  sched_param none{};
  sched_setscheduler(0, SCHED_BATCH, &none);
  if (Status pinned = pinToCore(config.staging); !pinned)
    return pinned.error();

  Expected<RunHistory> history = RunHistory::read({config.output}, run);
  if (!history)
    return history.error();
  CompileWorker compiler;
  Expected<PullScheduler> scheduler = makeScheduler(config, compiler);
  if (!scheduler)
    return scheduler.error();
  Expected<Listener> listener = Listener::start(config.staging, secret);
  if (!listener)
    return listener.error();
  return Start{treeRank, secret, std::move(*history), std::move(*scheduler),
               std::move(*listener)};
}

} // namespace

Status serve(const Config &config, const ServerOptions &options,
             const Communicator &comm) {
  const OutputFolder output{config.output};
  guardFolder(output, options.run);
  if (options.takesOver)
    if (Status taken =
            comm.agree(comm.isLead() ? takeOverRun(output, options.run,
                                                   3 * config.tap.timeout)
                                     : Status());
        !taken)
      return taken;
  Lease lease(journalOf(output, options.run, comm.ownRank()));
  Secret secret = randomSecret();
  Bytes leads = comm.fromLead(copyBytes(secret.data(), sizeof(secret)));
  std::memcpy(secret.data(), leads.data(), sizeof(secret));
  TreeRank treeRank{uint32_t(comm.ownRank()), uint32_t(comm.size())};
  Expected<Start> start =
      agreed(comm, prepareToServe(config, options.run, treeRank, secret));
  if (!start)
    return start.error();
  Status served = Server(config, options, std::move(*start)).run();
  return comm.agree(served);
}

} // namespace ds
