// A worker's standard input and output, which lead to its manager.
#pragma once

#include "runtime/support/Files.h"

namespace ds {

class Lifeline {
public:
  /// Takes both for itself, so that a plugin's printf goes to standard error.
  Lifeline();

  /// From now on, the end of the input ends this process and its children at
  /// once, whatever they are doing.
  void listen();
  Bytes receive();
  void send(ByteSpan message) const;

private:
  struct Inbox;

  std::shared_ptr<Inbox> inbox;
  FileDescriptor output;
};

} // namespace ds
