// The processes that share one command's work: those that an MPI launcher
// started together, or else this one alone, which then never starts MPI.
#pragma once

#include "runtime/support/Wire.h"

namespace ds {

class Communicator {
public:
  /// This process alone.
  Communicator() = default;
  /// Processes that were launched together but given different `words` each
  /// work alone.
  explicit Communicator(const std::vector<std::string> &words);
  Communicator(const Communicator &) = delete;
  Communicator &operator=(const Communicator &) = delete;
  ~Communicator();

  size_t size() const { return members; }
  size_t ownRank() const { return rank; }
  bool isLead() const { return rank == 0; }
  /// Tasks are dealt out in turn.
  bool owns(size_t task) const { return task % members == rank; }

  // Every member makes these calls, in the same order.

  /// Each member's value, by rank.
  template <class T>
  std::vector<T> share(const T &value) const {
    std::vector<T> all;
    for (const Bytes &bytes : shareBytes(encode(value)))
      all.push_back(*decode<T>(bytes, "message"));
    return all;
  }
  /// The same, for the lead alone; the rest get none.
  template <class T>
  std::vector<T> gather(const T &value) const {
    std::vector<Bytes> outgoing(members);
    outgoing[0] = encode(value);
    std::vector<T> all;
    for (const Bytes &bytes : exchange(std::move(outgoing)))
      if (isLead())
        all.push_back(*decode<T>(bytes, "message"));
    return all;
  }
  template <class T>
  T fromLead(const T &value) const {
    return *decode<T>(shareBytes(isLead() ? encode(value) : Bytes()).front(),
                      "message");
  }
  /// The first member's failure, if any failed.
  Status agree(const Status &own) const;

  /// Gives each member its element of `outgoing`, and returns what each gave.
  std::vector<Bytes> exchange(std::vector<Bytes> outgoing) const;
  /// Waits for the rest without using a core, as MPI's own calls would.
  void meetAsleep() const;

  // What one task passes to the next, where there is a next.

  template <class T>
  void passOn(const T &value) const {
    send(encode(value));
  }
  template <class T>
  T takeOver() const {
    return *decode<T>(receive(), "message");
  }

private:
  std::vector<Bytes> shareBytes(const Bytes &own) const;
  void send(Bytes bytes) const;
  Bytes receive() const;

  [[maybe_unused]] bool startedMpi = false;
  size_t rank = 0, members = 1;
  mutable Bytes passedToSelf;
};

/// `own`, unless any member failed.
template <class T>
Expected<T> agreed(const Communicator &comm, Expected<T> own) {
  if (Status all = comm.agree(own ? Status() : own.error()); !all)
    return all.error();
  return own;
}

} // namespace ds
