#include "runtime/sched/PullWindow.h"

#include <algorithm>
#include <utility>

namespace ds {
namespace {

constexpr uint64_t leastWindowBytes = 192 << 10, piecesInWindow = 3;
/// What may queue, so that the link stays busy while a thread wakes up.
constexpr Milliseconds slackTime(1);
/// In a shorter one, a burst would pass for the link's rate.
constexpr Milliseconds leastSampleTime(8);
/// A rank that has stopped must not hold up the others.
constexpr Milliseconds writeOffTime(50);

} // namespace

uint64_t PullWindow::sizeFor(double bytesPerSecond, Clock::duration roundTrip) {
  // With twice the trip, a window that limits the rate doubles.
  return std::max(
      leastWindowBytes,
      uint64_t(bytesPerSecond * secondsOf(2 * roundTrip + slackTime)));
}

uint64_t PullWindow::sizeBytes() const {
  return fastestBytesPerSecond > 0
             ? sizeFor(fastestBytesPerSecond, shortestTrip)
             : leastWindowBytes;
}

uint64_t PullWindow::pieceBytes() const { return sizeBytes() / piecesInWindow; }

bool PullWindow::hasRoom(Instant now) {
  if (inFlightBytes > 0 && now > lastHeard + writeOffTime) {
    inFlightBytes = 0;
    ++round;
  }
  return inFlightBytes + pieceBytes() <= sizeBytes();
}

PullWindow::Read PullWindow::post(uint64_t sizeBytes, Instant now) {
  if (inFlightBytes == 0)
    lastHeard = now;
  inFlightBytes += sizeBytes;
  return {sizeBytes, round, now};
}

void PullWindow::land(const Read &read, Instant now) {
  shortestTrip = std::min(shortestTrip, now - read.posted);
  if (read.round != round)
    return;
  inFlightBytes -= read.sizeBytes;
  sampleBytes += read.sizeBytes;
  sampleTime += now - std::exchange(lastHeard, now);
  if (sampleTime >= leastSampleTime)
    fastestBytesPerSecond = std::max(
        fastestBytesPerSecond, double(std::exchange(sampleBytes, 0)) /
                                   secondsOf(std::exchange(sampleTime, {})));
}

} // namespace ds
