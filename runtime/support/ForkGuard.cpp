#include "runtime/support/ForkGuard.h"

#include <map>
#include <mutex>
#include <optional>
#include <pthread.h>
#include <sys/stat.h>
#include <unistd.h>

namespace ds {
namespace {

using Identity = std::pair<dev_t, ino_t>;

std::optional<Identity> identify(int descriptor) {
  struct stat status{};
  if (fstat(descriptor, &status) != 0)
    return std::nullopt;
  return Identity(status.st_dev, status.st_ino);
}

class Guard {
public:
  /// Never destroyed: a handler that runs at exit may fork.
  static Guard &instance() {
    static auto *only = new Guard;
    return *only;
  }

  int add(const std::function<int()> &open) {
    std::lock_guard lock(mutex);
    int descriptor = open();
    if (descriptor >= 0)
      if (std::optional<Identity> identity = identify(descriptor))
        opened[descriptor] = *identity;
    return descriptor;
  }

private:
  Guard() {
    pthread_atfork([] { instance().mutex.lock(); },
                   [] { instance().mutex.unlock(); },
                   [] { instance().closeInChild(); });
  }

  void closeInChild() {
    // The number may have been closed since, and given to the application.
    for (const auto &[descriptor, identity] : opened)
      if (identify(descriptor) == identity)
        close(descriptor);
    mutex.unlock();
  }

  std::mutex mutex;
  std::map<int, Identity> opened;
};

} // namespace

int closedOnFork(const std::function<int()> &open) {
  return Guard::instance().add(open);
}

} // namespace ds
