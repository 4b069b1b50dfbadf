#include "runtime/stager/planner/Schedule.h"

#include "runtime/jit/ScheduleCode.h"
#include "runtime/support/Warnings.h"

namespace ds {
namespace {

class UsersPolicy final : public PullPolicy {
public:
  explicit UsersPolicy(ScheduleCode code) : code(std::move(code)) {}

  Allowance allow(const PullRequest &request, const PullState &state) override {
    // Its answer may change with nothing but the time.
    constexpr Milliseconds askingInterval(5);
    if (hasFaulted || request.hasStarted)
      return {};
    auto window =
        request.forecast ? request.forecast->windowAt(state.now) : std::nullopt;
    Expected<bool> allowed =
        code.allows({request.rank, request.step, int64_t(request.sizeBytes),
                     secondsOf(state.now - request.offered),
                     window && window->begin <= state.now, state.inFlight,
                     int64_t(state.memoryBytes -
                             std::min(state.usedBytes, state.memoryBytes))});
    if (allowed)
      return *allowed ? Allowance() : Allowance{0, state.now + askingInterval};
    report(allowed.error());
    printDiagnostic("ds: note: that schedule is no longer asked");
    hasFaulted = true;
    return {};
  }

private:
  ScheduleCode code;
  bool hasFaulted = false;
};

} // namespace

Expected<PullScheduler> makeScheduler(const Config &config,
                                      CompileWorker &compiler) {
  auto files = loadScheduleFiles(config.staging.schedule, config.folder);
  return files ? makeScheduler(config.staging, *files, compiler)
               : files.error();
}

Expected<PullScheduler> makeScheduler(const StagingConfig &config,
                                      const std::vector<OperatorSource> &files,
                                      CompileWorker &compiler) {
  PullScheduler scheduler(config);
  for (const OperatorSource &file : files) {
    Expected<Bytes> image = compiler.schedule(file);
    Expected<ScheduleCode> code =
        image ? ScheduleCode::load(*image) : image.error();
    if (!code)
      return code.error();
    scheduler.add(std::make_unique<UsersPolicy>(std::move(*code)));
  }
  return scheduler;
}

} // namespace ds
