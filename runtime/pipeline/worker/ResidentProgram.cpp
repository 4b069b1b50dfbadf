#include "runtime/pipeline/worker/ResidentProgram.h"

#include "runtime/store/write/Draft.h"
#include "runtime/support/FileLock.h"
#include "runtime/support/Text.h"

#include <thread>

namespace ds {

void ResidentProgram::Turn::remove() {
  if (path.empty())
    return;
  unlink(mark().c_str());
  unlink(path.c_str());
  *this = {};
}

int ResidentProgram::end() {
  turn.lock = {};
  int status = child.isRunning() ? child.wait() : 0;
  turn.remove();
  return status;
}

Expected<ResidentProgram::Turn> ResidentProgram::makeTurn() const {
  Turn made{folder / uniqueName()};
  made.lock = FileDescriptor(
      open(made.path.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  if (!made.lock)
    return systemError("write", made.path);
  tryToLock(made.lock.get(), LockKind::Exclusive);
  return made;
}

std::optional<int> ResidentProgram::await() {
  using namespace std::chrono_literals;
  if (offer.empty())
    return child.wait();
  for (auto pause = 100us;; pause = std::min(pause * 5 / 4, 20'000us)) {
    std::optional<int> status = child.poll();
    if (access(turn.mark().c_str(), F_OK) == 0)
      return std::nullopt;
    if (status)
      return status;
    std::this_thread::sleep_for(pause);
  }
}

Expected<int> ResidentProgram::run(const std::vector<std::string> &command,
                                   std::vector<std::string> variables) {
  Expected<Turn> next = makeTurn();
  if (!next)
    return next.error();
  variables.insert(variables.end(),
                   {"DS_TURN=" + next->path.native(), "DS_STAY=" + offer});
  // Open MPI passes on only those that have its prefix.
  for (const std::string &each : std::vector(variables))
    variables.push_back("OMPI_" + each);
  Turn last = std::exchange(turn, std::move(*next));

  std::optional<int> status = 0;
  if (child.isRunning() && !child.poll()) {
    // If this fails, the program ends, and is started anew.
    std::string text = join(variables, {"\0", 1}) + '\0' + '\0';
    (void)writeAt(last.lock.get(), 0, asBytes(text), last.path);
    last.lock = {};
    status = await();
  }
  last.remove();
  // It may have ended without the step, as where locks do not reach it.
  if (status == 0) {
    if (Status started = child.start(command, {.variables = variables});
        !started)
      return started.error();
    status = await();
  }
  return status.value_or(0);
}

} // namespace ds
