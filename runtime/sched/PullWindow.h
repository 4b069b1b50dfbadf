// How much a stager's gentle pulls may have in flight: just enough to fill an
// idle link. A queue serves its senders in proportion to their bytes in it, so
// the application's messages then take nearly all of the link when they come.
#pragma once

#include "runtime/support/Clock.h"

#include <cstdint>

namespace ds {

class PullWindow {
public:
  /// For a link with that rate, and that round trip when nothing queues.
  static uint64_t sizeFor(double bytesPerSecond, Clock::duration roundTrip);

  uint64_t sizeBytes() const;
  /// Several fit, so that the link stays busy while one is being answered.
  uint64_t pieceBytes() const;
  bool hasRoom(Instant now);

  struct Read {
    uint64_t sizeBytes = 0, round = 0;
    Instant posted;
  };
  Read post(uint64_t sizeBytes, Instant now);
  void land(const Read &read, Instant now);

private:
  uint64_t inFlightBytes = 0;
  uint64_t round = 0; ///< Reads of earlier rounds have been written off.
  Instant lastHeard;

  double fastestBytesPerSecond = 0;
  Clock::duration shortestTrip = Clock::duration::max();
  // What has landed, in how much time with something in flight.
  uint64_t sampleBytes = 0;
  Clock::duration sampleTime{};
};

} // namespace ds
