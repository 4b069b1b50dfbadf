// The messages that wait for a stager which reads slowly, or not at all. A
// block that is in the log waits as an outline, so they take little memory
// however many blocks are spilled.
#pragma once

#include "runtime/net/Channel.h"
#include "runtime/net/Messages.h"
#include "runtime/tap/TapLog.h"

namespace ds {

class Outbox {
public:
  explicit Outbox(const TapLog &log) : log(log) {}

  /// Sends `added` after those that wait, for as long as the socket takes them.
  /// Fails if the log cannot be read.
  Status send(Channel &channel, std::vector<message::Message> added);
  void clear() { waiting.clear(); }

private:
  Status sendWaiting(Channel &channel);

  const TapLog &log;
  std::deque<message::Message> waiting;
  message::SchemaTable schemas;
};

} // namespace ds
