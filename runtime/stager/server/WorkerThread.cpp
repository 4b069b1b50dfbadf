#include "runtime/stager/server/WorkerThread.h"

#include "runtime/support/Threads.h"

namespace ds {

void Mailbox::post(Task task) {
  std::lock_guard lock(mutex);
  tasks.push_back(std::move(task));
  doorbell.ring();
}

void Mailbox::runAll() {
  doorbell.reset();
  std::unique_lock lock(mutex);
  std::vector<Task> batch = std::exchange(tasks, {});
  lock.unlock();
  for (Task &task : batch)
    std::exchange(task, nullptr)();
}

WorkerThread::WorkerThread(const char *name, Mailbox &loop)
    : loop(loop), thread(startQuietThread(name, [this] { serve(); })) {}

WorkerThread::~WorkerThread() {
  post([this] { stopping = true; });
  thread.join();
}

void WorkerThread::post(Task task) {
  std::lock_guard lock(mutex);
  tasks.push_back(std::move(task));
  changed.notify_one();
}

void WorkerThread::serve() {
  while (!stopping) {
    std::unique_lock lock(mutex);
    changed.wait(lock, [this] { return !tasks.empty(); });
    Task task = std::move(tasks.front());
    tasks.pop_front();
    lock.unlock();
    task();
  }
}

} // namespace ds
