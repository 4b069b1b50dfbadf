#include "runtime/pipeline/worker/Lifeline.h"

#include "runtime/pipeline/WorkItems.h"
#include "runtime/support/Persist.h"

#include <condition_variable>
#include <csignal>
#include <deque>
#include <fcntl.h>
#include <thread>
#include <unistd.h>

namespace ds {
namespace {

/// A launcher among the children needs a moment to end its own.
[[noreturn]] void endWithChildren() {
  if (getpgrp() == getpid()) {
    std::signal(SIGTERM, SIG_IGN);
    kill(0, SIGTERM);
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
    kill(0, SIGKILL);
  }
  _exit(1);
}

} // namespace

struct Lifeline::Inbox {
  FileDescriptor input{fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 3)};
  std::mutex mutex;
  std::condition_variable filled;
  std::deque<Bytes> messages;
};

Lifeline::Lifeline()
    : inbox(std::make_shared<Inbox>()),
      output(fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 3)) {
  dup2(FileDescriptor(open("/dev/null", O_RDONLY | O_CLOEXEC)).get(),
       STDIN_FILENO);
  dup2(STDERR_FILENO, STDOUT_FILENO);
  setvbuf(stdout, nullptr, _IOLBF, 0);
}

void Lifeline::listen() {
  setpgid(0, 0);
  std::thread([inbox = inbox] {
    for (MessageReader reader(inbox->input.get()); reader.fill();)
      while (std::optional<Bytes> message = reader.next()) {
        std::lock_guard lock(inbox->mutex);
        inbox->messages.push_back(std::move(*message));
        inbox->filled.notify_one();
      }
    endWithChildren();
  }).detach();
}

Bytes Lifeline::receive() {
  std::unique_lock lock(inbox->mutex);
  inbox->filled.wait(lock, [&] { return !inbox->messages.empty(); });
  Bytes message = std::move(inbox->messages.front());
  inbox->messages.pop_front();
  return message;
}

void Lifeline::send(ByteSpan message) const {
  std::string lines = toMessageLines(message);
  for (std::string_view rest = lines; !rest.empty();) {
    ssize_t sent = uninterrupted(
        [&] { return write(output.get(), rest.data(), rest.size()); });
    if (sent < 0)
      endWithChildren();
    rest.remove_prefix(sent);
  }
}

} // namespace ds
