// Whether a file's writer is alive. Its lock says so at once, but some parallel
// file systems keep locks within a node, and some have none. So a writer also
// keeps renewing a lease: a hidden file beside its own, which names its host.
#pragma once

#include "runtime/support/Files.h"

#include <condition_variable>
#include <thread>

namespace ds {

/// It leaves room for hosts' clocks to differ by some seconds.
inline constexpr std::chrono::seconds usualLeaseTerm(20);

class Lease {
public:
  /// Replaces the lease on `path`, if there is one, and renews it on a thread
  /// of its own. On a full disk there is none, and only the lock tells.
  explicit Lease(const Path &path, std::chrono::seconds term = usualLeaseTerm);
  ~Lease();

  /// Another process took the lease at the same moment.
  bool isContested() const { return contested; }

private:
  void renew() const;

  /// By the folder's descriptor, since its path may come to lead to another.
  FileDescriptor folder, file;
  Path name;
  bool contested = false;

  std::mutex mutex;
  std::condition_variable changed;
  bool stopping = false;
  std::thread thread;
};

/// Whether a writer in any process may have the file open. One that was killed
/// on another host counts until its lease runs out.
bool isBeingWritten(const Path &path);

/// Waits until the writers of `paths` that only a lease speaks for have renewed
/// it, or it has run out. Then isBeingWritten() is no guess.
void awaitLeases(const std::vector<Path> &paths);

/// For one who has found that the writer is gone, and takes the file over.
void removeLease(const Path &path);

} // namespace ds
