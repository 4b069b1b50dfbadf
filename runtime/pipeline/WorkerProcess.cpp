#include "runtime/pipeline/WorkerProcess.h"

#include "runtime/net/Channel.h"
#include "runtime/support/Process.h"

#include <csignal>
#include <cstring>
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/wait.h>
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
  auto input = makeSocketPair(), output = makeSocketPair();
  if (!input || !output)
    return (input ? output : input).error();
  for (const FileDescriptor *theirs : {&input->second, &output->second})
    fcntl(theirs->get(), F_SETFL, 0);
  Expected<pid_t> child = spawn(launcher, {.input = input->second.get(),
                                           .output = output->second.get(),
                                           .ownProcessGroup = true,
                                           .folder = setup.folder});
  if (!child)
    return child.error();
  auto worker = std::make_unique<WorkerProcess>(*child, std::move(input->first),
                                                std::move(output->first));
  worker->unsent = toMessageLines(encode(setup));
  return worker;
}

WorkerProcess::WorkerProcess(pid_t process, FileDescriptor input,
                             FileDescriptor output)
    : process(process), input(std::move(input)), output(std::move(output)),
      reader(this->output.get()) {}

WorkerProcess::~WorkerProcess() {
  for (abort(Clock::now()); !exitStatus(Clock::now());) {
    (void)exchange();
    pollUntil({}, Clock::now() + Milliseconds(2));
  }
}

std::optional<WorkReport> WorkerProcess::exchange() {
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
  Expected<WorkReport> report = decode<WorkReport>(*message, "report");
  return report ? std::move(*report)
                : WorkReport{"its worker sent a " + report.error().message};
}

void WorkerProcess::abort(Instant now) {
  input = {};
  abortedAt = abortedAt.value_or(now);
}

std::optional<int> WorkerProcess::exitStatus(Instant now) {
  siginfo_t ended{};
  if (!status &&
      waitid(P_PID, process, &ended, WEXITED | WNOHANG | WNOWAIT) == 0 &&
      ended.si_pid != 0) {
    // Until it is reaped, its group's number cannot be another's.
    kill(-process, SIGKILL);
    status = awaitExit(process);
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
    kill(-process, due);
  return std::nullopt;
}

void WorkerProcess::addInterests(std::vector<pollfd> &interests) const {
  if (output)
    interests.push_back({output.get(), POLLIN, 0});
  if (input && !unsent.empty())
    interests.push_back({input.get(), POLLOUT, 0});
}

std::string describeExit(int shellStatus) {
  int signal = shellStatus - 128;
  return signal > 0 && signal < NSIG
             ? "was killed by signal " + std::to_string(signal) + " (" +
                   strsignal(signal) + ")"
             : "ended with status " + std::to_string(shellStatus);
}

} // namespace ds
