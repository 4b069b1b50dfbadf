#pragma once

#include <csignal>
#include <thread>

namespace ds {

/// Starts a thread that is never handed one of the process's signals.
template <class Function>
std::thread startQuietThread(const char *name, Function &&function) {
  struct BlockedSignals {
    sigset_t before{};
    BlockedSignals() {
      sigset_t all;
      sigfillset(&all);
      pthread_sigmask(SIG_SETMASK, &all, &before);
    }
    ~BlockedSignals() { pthread_sigmask(SIG_SETMASK, &before, nullptr); }
  } blocked;
  std::thread thread(std::forward<Function>(function));
  pthread_setname_np(thread.native_handle(), name);
  return thread;
}

} // namespace ds
