#include "runtime/net/FabricReader.h"
#include "runtime/net/FabricSource.h"
#include "runtime/net/SharedMemory.h"
#include "runtime/net/Sockets.h"
#include "test/unit/Support.h"

#include <cstring>
#include <future>
#include <sys/mman.h>
#include <thread>
#include <unistd.h>

namespace ds::test {
namespace {

using testing::HasSubstr;

Block descriptionOf(const Block &block) {
  return *decode<Block>(encode(block), "block");
}

TEST(SharedMemory, TheStagerReadsTheTapsPagesInPlace) {
  SharedArena arena = std::move(*SharedArena::create());
  ASSERT_OK(arena.allocate(1));
  Block block = sampleBlock(1, 10'000);
  SharedArena::Range slab = *arena.allocate(block.sizeBytes());
  message::InMemory location{slab.offset, slab.sizeBytes};
  uint64_t offset = 0;
  for (const Bytes &column : recordsOf(block)) {
    std::memcpy(slab.memory.get() + offset, column.data(), column.size());
    location.extents.push_back({std::exchange(offset, offset + column.size())});
  }

  Expected<SharedArenaReader> reader =
      SharedArenaReader::create(FileDescriptor(dup(arena.descriptor())));
  Block pulled = descriptionOf(block);
  ASSERT_OK(reader->attach(pulled, location));
  EXPECT_TRUE(recordsOf(pulled) == recordsOf(block));
  ASSERT_OK(pulled.verify());
  slab.memory.get()[5] ^= std::byte{1};
  EXPECT_THAT(failureOf(pulled.verify()),
              HasSubstr("'x' in rank 0's block of 'atoms', step 1"));

  location.extents[0].address = slab.sizeBytes - 8;
  EXPECT_THAT(failureOf(reader->attach(pulled, location)),
              HasSubstr("outside its block"));
  location.slabBytes *= 2;
  EXPECT_THAT(failureOf(reader->attach(pulled, location)),
              HasSubstr("outside the tap's buffer"));
}

TEST(SharedMemory, AFileThatCouldShrinkIsRefused) {
  EXPECT_FALSE(SharedArenaReader::create(
      FileDescriptor(memfd_create("test", MFD_ALLOW_SEALING))));
}

class FabricTest : public testing::Test {
protected:
  void SetUp() override {
    auto opened = FabricSource::open(loopbackAddress);
    ASSERT_OK(opened);
    source = std::move(*opened);
    address = source->name();
    reader =
        FabricReader::start(loopbackAddress, source->provider(), UINT64_MAX);
  }

  std::future<Expected<Block>>
  pull(const Block &block, const std::vector<message::Extent> &extents,
       Milliseconds patience = Milliseconds(60'000)) {
    auto promise = std::make_shared<std::promise<Expected<Block>>>();
    reader->pull({1, address, descriptionOf(block), extents, patience,
                  [promise](Expected<Block> read) {
                    promise->set_value(std::move(read));
                  }});
    return promise->get_future();
  }

  static std::vector<ByteSpan> columnsOf(const Block &block) {
    std::vector<ByteSpan> columns;
    for (size_t i = 0; i < block.parts[0].fields.size(); ++i)
      columns.emplace_back(block.parts[0].columns[i],
                           block.parts[0].columnBytes(i));
    return columns;
  }
  void withdraw(const Block &block) {
    for (ByteSpan column : columnsOf(block))
      source->withdraw(column);
  }

  std::vector<Block> blocks = {sampleBlock(0, 0), sampleBlock(1, 1),
                               sampleBlock(2, 2'000'003)};
  std::unique_ptr<FabricSource> source;
  Bytes address;
  std::unique_ptr<FabricReader> reader;
};

TEST_F(FabricTest, SeveralPullsAtOnceArriveWhole) {
  std::vector<std::future<Expected<Block>>> pulls;
  for (const Block &block : blocks)
    pulls.push_back(pull(block, *source->expose(block)));
  for (size_t i = 0; i < blocks.size(); ++i) {
    Expected<Block> read = pulls[i].get();
    ASSERT_OK(read);
    EXPECT_TRUE(recordsOf(*read) == recordsOf(blocks[i]));
  }
}

TEST_F(FabricTest, AChangedByteIsNoticed) {
  std::vector<message::Extent> extents = *source->expose(blocks[2]);
  const Part &part = blocks[2].parts[0];
  for (size_t i = 0; i < part.fields.size(); ++i)
    for (uint64_t at : {uint64_t{0}, part.columnBytes(i) - 1}) {
      auto &byte = const_cast<std::byte &>(part.columns[i][at]);
      byte ^= std::byte{1};
      EXPECT_THAT(failureOf(pull(blocks[2], extents).get()),
                  HasSubstr("does not match its checksum"));
      byte ^= std::byte{1};
    }
}

TEST_F(FabricTest, AWithdrawnBlockCannotBeRead) {
  std::vector<message::Extent> extents = *source->expose(blocks[1]);
  withdraw(blocks[1]);
  EXPECT_FALSE(pull(blocks[1], extents, Milliseconds(300)).get());
}

TEST_F(FabricTest, ASlabsRegionsServeItsNextBlockOrAreClosed) {
  std::vector<ByteSpan> slabs = columnsOf(blocks[1]);
  std::vector<message::Extent> first = *source->expose(blocks[1], slabs);
  EXPECT_EQ(encode(*source->expose(blocks[1], slabs)), encode(first));
  ASSERT_OK(pull(blocks[1], first).get());
  ASSERT_OK(source->expose(blocks[0], slabs));
  EXPECT_FALSE(pull(blocks[1], first, Milliseconds(300)).get());
}

TEST_F(FabricTest, RegionsCanComeAndGoWhileAnotherIsRead) {
  std::vector<message::Extent> extents = *source->expose(blocks[1]);
  std::vector<Block> others(8);
  std::ranges::generate(others, [] { return sampleBlock(1, 1); });
  std::jthread churn([&](const std::stop_token &stop) {
    for (uint64_t id = 0; !stop.stop_requested(); ++id) {
      withdraw(others[id % others.size()]);
      EXPECT_TRUE(source->expose(others[id % others.size()]));
    }
  });
  for (int round = 0; round < 100; ++round) {
    std::vector<std::future<Expected<Block>>> pulls(32);
    for (auto &each : pulls)
      each = pull(blocks[1], extents, Milliseconds(10'000));
    for (auto &each : pulls)
      ASSERT_OK(each.get());
  }
}

TEST_F(FabricTest, KeysAreRandom) {
  uint64_t everSet = 0, everClear = 0;
  for (int round = 0; round < 20; ++round) {
    std::vector<message::Extent> extents = *source->expose(blocks[1]);
    for (const message::Extent &extent : extents) {
      everSet |= extent.key;
      everClear |= ~extent.key;
    }
    withdraw(blocks[1]);
  }
  EXPECT_EQ(everSet & everClear, UINT64_MAX);
}

/// The block lacks checksums, so only the provider can refuse.
class FabricGuardTest : public FabricTest {
protected:
  void SetUp() override {
    FabricTest::SetUp();
    block.parts[0].lacksChecksums = true;
    extents = *source->expose(block);
    ASSERT_OK(pull(block, extents).get());
  }
  bool canRead() { return bool(pull(block, extents, Milliseconds(300)).get()); }

  Block block = sampleBlock(1, 1);
  std::vector<message::Extent> extents;
};

TEST_F(FabricGuardTest, NothingIsReadWithoutItsKey) {
  extents[0].key ^= 1;
  EXPECT_FALSE(canRead());
}

TEST_F(FabricGuardTest, AKeyOpensNoByteAfterItsColumn) {
  ++extents[0].address;
  EXPECT_FALSE(canRead());
}

TEST_F(FabricTest, APullFromATapThatHasGoneEnds) {
  std::vector<message::Extent> extents = *source->expose(blocks[1]);
  ASSERT_OK(pull(blocks[1], extents).get());
  source.reset();
  EXPECT_FALSE(pull(blocks[1], extents, Milliseconds(300)).get());
}

TEST(SchemaTable, FieldsCrossAConnectionOnce) {
  message::SchemaTable sender, receiver;
  for (int64_t step = 0; step < 2; ++step) {
    message::Offer offer{sampleBlock(step, 1), message::InLog{}};
    sender.shorten(offer);
    EXPECT_EQ(offer.block.parts[0].fields.empty(), step > 0);
    ASSERT_OK(receiver.restore(offer));
    EXPECT_EQ(offer.block.parts[0].fields,
              sampleBlock(step, 1).parts[0].fields);
  }
}

} // namespace
} // namespace ds::test
