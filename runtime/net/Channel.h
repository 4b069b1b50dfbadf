// A Session on a non-blocking socket.
#pragma once

#include "runtime/net/Session.h"
#include "runtime/support/Clock.h"
#include "runtime/support/Files.h"

#include <deque>
#include <poll.h>

namespace ds {

class Channel {
public:
  Channel(FileDescriptor socket, Session::Role role, const Secret &secret);

  int descriptor() const { return socket.get(); }
  bool authenticated() const { return session.authenticated(); }
  bool hasBacklog() const { return !session.outgoing.empty(); }
  /// What to poll for before the next exchange().
  pollfd interest() const;

  /// Queues a frame and writes what the socket will take now. Only once
  /// authenticated. `attached` is a descriptor to pass over a Unix socket.
  void send(ByteSpan frame, int attached = -1);
  /// Writes and reads what it can without blocking. Frames that came before a
  /// failure are still there for next().
  Status exchange();
  std::optional<Bytes> next();
  /// The descriptor that the peer passed, if it did.
  FileDescriptor takeAttached() { return std::move(received); }

  // These block, at most until the deadline.
  Status awaitAuthentication(Instant deadline);

  Expected<Bytes> awaitFrame(Instant deadline);

private:
  Status await(Instant deadline, const std::function<bool()> &done);
  void write();
  void read();

  FileDescriptor socket;
  Session session;
  std::deque<Bytes> frames;
  int toAttach = -1;
  FileDescriptor received;
  std::optional<Error> writeFailure, readFailure;
};

/// poll() until the deadline. An interruption counts as nothing being ready.
void pollUntil(std::span<pollfd> interests, Instant deadline);

/// Lets one thread end another's poll().
class Doorbell {
public:
  Doorbell();
  void ring() const;
  void reset() const;
  pollfd interest() const { return {event.get(), POLLIN, 0}; }

private:
  FileDescriptor event;
};

} // namespace ds
