#include "runtime/sched/PullWindow.h"

#include "test/unit/Support.h"

#include <deque>

namespace ds::test {
namespace {

using namespace std::chrono_literals;

/// Pulls for a second through one queue. Returns the bytes that have landed.
double pullForASecond(PullWindow &window, double bytesPerSecond,
                      Clock::duration roundTrip) {
  std::deque<std::pair<PullWindow::Read, Instant>> reads;
  Instant now{1000s}, end = now + 1s, linkIsFree = now;
  double landedBytes = 0;
  for (; now < end; reads.pop_front()) {
    while (window.hasRoom(now)) {
      PullWindow::Read read = window.post(window.pieceBytes(), now);
      linkIsFree = std::max(linkIsFree, now) +
                   std::chrono::nanoseconds(
                       int64_t(1e9 * double(read.sizeBytes) / bytesPerSecond));
      reads.emplace_back(read, linkIsFree + roundTrip);
    }
    window.land(reads.front().first, now = reads.front().second);
    landedBytes += double(reads.front().first.sizeBytes);
  }
  return landedBytes;
}

TEST(PullWindow, FillsAnIdleLinkAndQueuesLittle) {
  for (double rate : {1.25e8, 1.25e9, 2.5e10})
    for (Clock::duration trip : {5us, 200us, 2000us}) {
      PullWindow window;
      EXPECT_GT(pullForASecond(window, rate, trip), 0.9 * rate) << rate;
      EXPECT_LT(double(window.sizeBytes()), rate * secondsOf(2 * trip + 3ms));
    }
}

TEST(PullWindow, WritesOffReadsThatNeverLand) {
  PullWindow window;
  Instant now{1000s};
  PullWindow::Read lost = window.post(window.sizeBytes(), now);
  EXPECT_FALSE(window.hasRoom(now + 1ms));
  EXPECT_TRUE(window.hasRoom(now + 1s));
  window.post(window.sizeBytes(), now + 1s);
  window.land(lost, now + 1s);
  EXPECT_FALSE(window.hasRoom(now + 1s));
}

} // namespace
} // namespace ds::test
