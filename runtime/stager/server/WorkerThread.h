// Threads for slow work, so that the stager's loop always answers its taps.
#pragma once

#include "runtime/net/Channel.h"

#include <condition_variable>
#include <deque>
#include <thread>

namespace ds {

using Chore = std::function<void()>;

/// Tasks for the loop, from other threads.
class Mailbox {
public:
  void post(Chore chore);
  void runAll();
  pollfd interest() const { return doorbell.interest(); }

private:
  std::mutex mutex;
  std::vector<Chore> chores;
  Doorbell doorbell;
};

/// Runs chores in order, and finishes them all before it goes.
class WorkerThread {
public:
  WorkerThread(const char *name, Mailbox &loop);
  ~WorkerThread();

  void post(Chore chore);

  /// Runs `work` here, then gives its result to `then` on the loop.
  template <class Work, class Then>
  void run(Work work, Then then) {
    post([this, work = std::optional(std::move(work)),
          then = std::move(then)]() mutable {
      auto result = std::move(*work)();
      // What the work held, such as a block's memory, goes before the loop
      // counts it as free.
      work.reset();
      loop.post([result = std::move(result), then = std::move(then)]() mutable {
        then(std::move(result));
      });
    });
  }

private:
  void serve();

  Mailbox &loop;
  std::mutex mutex;
  std::condition_variable changed;
  std::deque<Chore> chores;
  bool stopping = false;
  std::thread thread;
};

} // namespace ds
