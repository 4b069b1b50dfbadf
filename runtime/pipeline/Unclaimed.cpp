#include "runtime/pipeline/Unclaimed.h"

#include "runtime/format/Log.h"
#include "runtime/format/Report.h"
#include "runtime/format/Text.h"
#include "runtime/pipeline/Services.h"
#include "runtime/store/Launches.h"

namespace ds {
namespace {

Expected<note::RunBegan> recordedServices(const Launch &launch,
                                          CompileWorker &compiler) {
  if (!launch.configured)
    return Error{quote(launch.logs[0].native()) +
                 " is damaged: it does not say what its services were; name "
                 "them with `ds recover -c ds.toml`"};
  Expected<Config> config = parseConfig(launch.configured->config);
  return config ? checkServices(*config, compiler) : config.error();
}

Status claim(const OutputFolder &output, const Launch &launch,
             CompileWorker &compiler,
             const std::optional<note::RunBegan> &instead) {
  for (const Path &log : launch.logs) {
    if (isBeingWritten(log))
      return Error{quote(log.native()) + " is still being written"};
    if (Expected<LogIndex> index = indexLog(log); !index)
      return index.error();
  }
  Expected<note::RunBegan> services =
      instead ? *instead : recordedServices(launch, compiler);
  Expected<std::string> run =
      services ? beginRun(output, *services) : services.error();
  if (!run)
    return run.error();
  for (const Path &log : launch.logs)
    if (rename(log.c_str(),
               (output.runFolder(*run) / log.filename()).c_str()) != 0)
      return systemError("move", log);
  return {};
}

} // namespace

void claimLogs(const OutputFolder &output, CompileWorker &compiler,
               const std::optional<note::RunBegan> &instead) {
  bool hasDoubts = false;
  // Oldest first, so that where launches overlap in steps, the earlier's stand.
  for (const Launch &launch : groupByLaunch(output.logs(""))) {
    hasDoubts |= launch.isDoubtful;
    if (Status claimed = launch.isDoubtful
                             ? Status()
                             : claim(output, launch, compiler, instead);
        !claimed)
      report(claimed.error());
  }
  if (hasDoubts)
    report({"the logs in " + quote(output.runFolder("").native()) +
            " are from several launches, not all of whose ranks started; move "
            "away all but one launch's (their names have the time)"});
}

} // namespace ds
