#include "runtime/stager/server/WorkerThread.h"

#include "runtime/support/Threads.h"

namespace ds {

void Mailbox::post(Chore chore) {
  std::lock_guard lock(mutex);
  chores.push_back(std::move(chore));
  doorbell.ring();
}

void Mailbox::runAll() {
  doorbell.reset();
  std::unique_lock lock(mutex);
  std::vector<Chore> batch = std::exchange(chores, {});
  lock.unlock();
  for (Chore &chore : batch)
    std::exchange(chore, nullptr)();
}

WorkerThread::WorkerThread(const char *name, Mailbox &loop)
    : loop(loop), thread(startQuietThread(name, [this] { serve(); })) {}

WorkerThread::~WorkerThread() {
  post([this] { stopping = true; });
  thread.join();
}

void WorkerThread::post(Chore chore) {
  std::lock_guard lock(mutex);
  chores.push_back(std::move(chore));
  changed.notify_one();
}

void WorkerThread::serve() {
  while (!stopping) {
    std::unique_lock lock(mutex);
    changed.wait(lock, [this] { return !chores.empty(); });
    Chore chore = std::move(chores.front());
    chores.pop_front();
    lock.unlock();
    chore();
  }
}

} // namespace ds
