#include "runtime/tap/BufferPool.h"

#include "test/unit/Support.h"

#include <algorithm>
#include <cstring>
#include <sys/stat.h>
#include <unistd.h>

namespace ds::test {
namespace {

constexpr uint64_t mebibyte = 1 << 20;

class BufferPoolTest : public testing::Test {
protected:
  /// Acquires room for one column, and writes part of it.
  std::optional<BufferPool::Lease> write(uint64_t roomBytes,
                                         uint64_t writtenBytes,
                                         const std::string &stream = "s") {
    std::optional<BufferPool::Lease> lease =
        pool.acquire({stream, roomBytes == writtenBytes, {roomBytes}});
    if (lease) {
      std::memset(lease->columns[0], 1, writtenBytes);
      pool.settle(lease->id, {&writtenBytes, 1});
    }
    return lease;
  }
  /// As the kernel counts it.
  uint64_t trulyResidentBytes() {
    struct stat status{};
    fstat(pool.descriptor(), &status);
    return status.st_blocks * 512;
  }

  BufferPool pool{std::move(*SharedArena::create()), 10 * mebibyte};
};

TEST_F(BufferPoolTest, ReusesASlabWhenTheCountChangesALittle) {
  BufferPool::Lease first = *write(mebibyte, mebibyte);
  pool.release(first.id);
  BufferPool::Lease second = *write(mebibyte + 5000, mebibyte + 5000);
  EXPECT_EQ(second.columns, first.columns);
  EXPECT_FALSE(second.fresh);
  EXPECT_NE(write(mebibyte, mebibyte)->columns, first.columns);
}

TEST_F(BufferPoolTest, OnlyWhatIsWrittenCounts) {
  for (int block = 0; block < 3; ++block)
    ASSERT_TRUE(write(8 * mebibyte, mebibyte));
  EXPECT_EQ(trulyResidentBytes(), 3 * mebibyte);
  EXPECT_FALSE(write(8 * mebibyte, mebibyte));
}

TEST_F(BufferPoolTest, TheSmallestBlockCostsOneOfThisSystemsPages) {
  uint64_t blocks = 0;
  while (write(8, 8))
    ++blocks;
  EXPECT_EQ(blocks, 10 * mebibyte / sysconf(_SC_PAGESIZE));
}

TEST_F(BufferPoolTest, NeverHoldsMoreThanItsLimit) {
  std::vector<uint64_t> held;
  int granted = 0;
  for (unsigned turn = 0; turn < 400; ++turn) {
    std::mt19937 random(turn);
    uint64_t roomBytes = 1 + random() % (6 * mebibyte);
    uint64_t writtenBytes = random() % 2 ? roomBytes : random() % roomBytes;
    std::optional<BufferPool::Lease> lease =
        write(roomBytes, writtenBytes, random() % 2 ? "a" : "b");
    ASSERT_TRUE(lease || !held.empty());
    ASSERT_LE(trulyResidentBytes(), 10 * mebibyte);
    granted += lease.has_value();
    if (lease)
      held.push_back(lease->id);
    for (; !held.empty() && random() % 2; held.pop_back())
      pool.release(held.back());
  }
  EXPECT_GT(granted, 200);
}

TEST_F(BufferPoolTest, ARawSlabIsGivenBackOnceAKernelHasTakenOver) {
  pool.release(write(4 * mebibyte, 4 * mebibyte)->id);
  for (int block = 0; block < 4; ++block)
    pool.release(write(4 * mebibyte, mebibyte)->id);
  std::ranges::for_each(pool.takeStale(), SharedArena::discard);
  EXPECT_EQ(trulyResidentBytes(), mebibyte);
}

TEST_F(BufferPoolTest, AWindowKeepsTheSlabOfItsLastOutput) {
  for (int window = 0; window < 8; ++window) {
    for (int output = 0; output < 10; ++output) {
      uint64_t sizeBytes = output < 9 ? 8 : 2 * mebibyte;
      std::optional<BufferPool::Lease> lease =
          pool.acquire({.stream = "s",
                        .columnBytes = {sizeBytes},
                        .isInWindow = output < 9});
      ASSERT_TRUE(lease);
      EXPECT_FALSE(window > 0 && lease->fresh);
      pool.settle(lease->id, {&sizeBytes, 1});
      pool.release(lease->id);
      EXPECT_TRUE(pool.takeStale().empty());
    }
  }
}

} // namespace
} // namespace ds::test
