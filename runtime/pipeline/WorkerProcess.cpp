#include "runtime/pipeline/WorkerProcess.h"

#include "runtime/net/Channel.h"

#include <csignal>
#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

namespace ds {
namespace {

constexpr std::chrono::seconds graceBeforeTerm(1), graceBeforeKill(5);

} // namespace

Expected<std::unique_ptr<WorkerProcess>>
WorkerProcess::start(std::vector<std::string> launcher, uint32_t processes,
                     const WorkerSetup &setup) {
  launcher.push_back(installPrefix() / DS_LIBEXEC_DIR / "ds-stage-worker");
  if (processes > 1)
    launcher.push_back(std::to_string(processes));
  auto output = makeSocketPair();
  if (!output)
    return output.error();
  fcntl(output->second.get(), F_SETFL, 0);
  auto worker = std::make_unique<WorkerProcess>(std::move(output->first));
  Expected<FileDescriptor> input = worker->process.startWithLifeline(
      launcher, {.output = output->second.get(),
                 .blocksOnInput = true,
                 .folder = setup.folder});
  if (!input)
    return input.error();
  worker->input = std::move(*input);
  worker->number = worker->process.id();
  worker->unsent = toMessageLines(encode(setup));
  return worker;
}

WorkerProcess::~WorkerProcess() {
  for (abort(Clock::now()); number != 0 && !exitStatus(Clock::now());) {
    (void)exchange();
    pollUntil({}, Clock::now() + Milliseconds(2));
  }
}

std::optional<WorkResult> WorkerProcess::exchange() {
  if (input && !unsent.empty()) {
    ssize_t sent =
        ::send(input.get(), unsent.data(), unsent.size(), MSG_NOSIGNAL);
    unsent.erase(0, sent >= 0 ? sent : errno == EAGAIN ? 0 : unsent.size());
  }
  if (output && !reader.fill())
    output = {};
  std::optional<Bytes> message = reader.next();
  if (!message)
    return std::nullopt;
  Expected<WorkResult> report = decode<WorkResult>(*message, "report");
  return report ? std::move(*report)
                : WorkResult{"its worker sent a " + report.error().message};
}

void WorkerProcess::abort(Instant now) {
  input = {};
  abortedAt = abortedAt.value_or(now);
}

std::optional<int> WorkerProcess::exitStatus(Instant now) {
  if (process.hasEnded()) {
    process.signalGroup(SIGKILL);
    status = process.wait();
  }
  if (status) {
    pollfd unread{output.get(), POLLIN, 0};
    return output && poll(&unread, 1, 0) > 0 ? std::nullopt : status;
  }
  // A launcher that was killed outright could not end its processes.
  int due = !abortedAt || now < *abortedAt + graceBeforeTerm ? 0
            : now < *abortedAt + graceBeforeKill             ? SIGTERM
                                                             : SIGKILL;
  if (std::exchange(lastSignal, due) != due)
    process.signalGroup(due);
  return std::nullopt;
}

void WorkerProcess::addInterests(std::vector<pollfd> &interests) const {
  if (output)
    interests.push_back({output.get(), POLLIN, 0});
  if (input && !unsent.empty())
    interests.push_back({input.get(), POLLOUT, 0});
}

} // namespace ds
