// Connections that have yet to prove the secret. Anyone who can reach the port
// can make them, so they are bounded in number and in time.
#pragma once

#include "runtime/net/Channel.h"

#include <list>

namespace ds {

class Handshakes {
public:
  static constexpr std::chrono::seconds timeout{10};
  /// No connection loses its place to a newer one before this.
  static constexpr std::chrono::seconds grace{1};

  explicit Handshakes(size_t capacity) : capacity(capacity) {}

  bool hasRoom(Instant now) const;
  /// If it is full, the oldest connection is closed.
  void add(Channel channel, Instant now);
  std::vector<pollfd> interests() const;
  /// Returns those that have succeeded, which may already hold frames.
  std::vector<Channel> advance(Instant now);

private:
  struct Waiting {
    Channel channel;
    Instant since;
  };

  size_t capacity;
  std::list<Waiting> waiting; ///< Oldest first.
};

} // namespace ds
