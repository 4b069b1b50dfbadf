#include "runtime/journal/Log.h"

#include "runtime/model/BlockInput.h"
#include "test/unit/Support.h"

#include <fstream>
#include <future>

namespace ds::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class LogTest : public testing::Test {
protected:
  void SetUp() override {
    LogWriter writer(path);
    for (int64_t step = 0; step < 3; ++step) {
      Expected<uint64_t> offset = writer.append(sampleBlock(step, 5), false);
      ASSERT_OK(offset);
      offsets.push_back(*offset);
    }
    offsets.push_back(std::filesystem::file_size(path));
    writer.writeFooter();
    whole = *readFile(path, 1 << 20);
  }

  /// The steps that can be read back from `bytes`, each checked in full.
  std::vector<int64_t> intactSteps(const std::string &bytes) {
    std::ofstream(path, std::ios::binary) << bytes;
    return intactSteps();
  }
  std::vector<int64_t> intactSteps() {
    std::vector<int64_t> steps;
    Expected<LogContents> contents = scanLog(path);
    for (const LoggedBlock &entry : contents->blocks)
      if (Expected<Block> block = readLoggedBlock(path, entry.offset)) {
        EXPECT_EQ(recordsOf(*block), recordsOf(sampleBlock(block->step, 5)));
        steps.push_back(block->step);
      }
    return steps;
  }

  TemporaryFolder folder;
  Path path = folder.path / "rank-0.log";
  std::vector<uint64_t> offsets;
  std::string whole;
};

TEST_F(LogTest, CutAtAnyByteYieldsTheBlocksBeforeTheCut) {
  for (size_t length = 0; length <= whole.size(); ++length) {
    std::vector<int64_t> expected;
    for (int64_t step = 0; step < 3 && offsets[step + 1] <= length; ++step)
      expected.push_back(step);
    ASSERT_EQ(intactSteps(whole.substr(0, length)), expected) << length;
    ASSERT_EQ(scanLog(path)->damagedBytes, 0U) << length;
    if (length > offsets[1] && length <= offsets[1] + 64) {
      ASSERT_TRUE(scanLog(path)->isCutShort) << length;
    }
    ASSERT_EQ(readFooter(path).has_value(), length == whole.size());
  }
}

TEST_F(LogTest, DamageAtAnyByteCostsAtMostItsOwnBlock) {
  size_t noticed = 0;
  for (size_t at = offsets[1]; at < offsets[2]; ++at) {
    std::string damaged = whole;
    damaged[at] ^= 0x10;
    std::vector<int64_t> steps = intactSteps(damaged);
    // Damage to padding changes nothing, which intactSteps() has checked.
    ASSERT_THAT(steps, testing::AnyOf(ElementsAre(0, 2), ElementsAre(0, 1, 2)))
        << at;
    noticed += steps.size() == 2;
  }
  EXPECT_GE(noticed, 64 + sampleBlock(1, 5).sizeBytes());
}

TEST_F(LogTest, DamageToTheFooterCostsNothing) {
  Bytes footer = encode(*readFooter(path));
  for (size_t at = offsets[3]; at < whole.size(); ++at) {
    std::string damaged = whole;
    damaged[at] ^= 0x10;
    ASSERT_THAT(intactSteps(damaged), ElementsAre(0, 1, 2)) << at;
    Expected<LogIndex> index = indexLog(path);
    ASSERT_EQ(encode(*index), footer) << at;
    ASSERT_EQ(index->damagedBytes, 0U) << at;
  }
}

TEST_F(LogTest, ANoteAfterATornOneIsFound) {
  Path journal = folder.path / "journal";
  ASSERT_OK(LogWriter(journal).append(
      note::Configured{{"a", std::string(300, 'x')}}, false));
  std::filesystem::resize_file(journal, 100);
  for (int rank = 0; rank < 4; ++rank)
    ASSERT_OK(LogWriter(journal).append(note::TapReport{.rank = rank}, false));
  EXPECT_EQ(scanLog(journal)->notes.size(), 4U);
}

TEST_F(LogTest, ANoteCanFollowOneThatWasCutShortAtAnyByte) {
  Path journal = folder.path / "journal";
  ASSERT_OK(LogWriter(journal).append(
      note::Happened{.text = std::string(600, 'x')}, false));
  std::string first = *readFile(journal, 1 << 20);
  for (size_t length = 0; length < first.size(); ++length) {
    std::ofstream(journal, std::ios::binary) << first.substr(0, length);
    ASSERT_OK(LogWriter(journal).append(note::Restarted{7}, false));
    std::vector<note::Note> notes = scanLog(journal)->notes;
    ASSERT_FALSE(notes.empty()) << length;
    ASSERT_EQ(std::get<note::Restarted>(notes.back()).unixMs, 7) << length;
  }
}

TEST_F(LogTest, StridedRecordsArePacked) {
  struct Particle {
    int32_t id;
    char other[13];
  };
  std::vector<Particle> particles(100'000);
  std::vector<int32_t> ids;
  for (Particle &particle : particles)
    ids.push_back(particle.id = static_cast<int32_t>(ids.size() * 7));
  BlockInput input;
  input.add({"id", ScalarType::I32}, Domain::ofLength(particles.size(), ""),
            {sizeof(Particle),
             {reinterpret_cast<const std::byte *>(particles.data())}});
  Part part = input.borrow(/*withGhosts=*/false);
  part.characterize();
  Expected<uint64_t> offset =
      LogWriter(path).append(Block{.stream = "s", .parts = {part}}, true);
  ASSERT_OK(offset);
  Expected<Block> read = readLoggedBlock(path, *offset);
  ASSERT_OK(read);
  EXPECT_TRUE(recordsOf(*read)[0] ==
              copyBytes(ids.data(), ids.size() * sizeof(int32_t)));
}

TEST_F(LogTest, AFullDiskIsAnErrorThatNamesTheFile) {
  EXPECT_THAT(
      failureOf(LogWriter("/dev/full").append(sampleBlock(0, 5), false)),
      HasSubstr("'/dev/full': No space left on device"));
}

TEST_F(LogTest, AWriterMarksItsLogAsInUse) {
  {
    LogWriter writer(path);
    ASSERT_OK(writer.append(sampleBlock(3, 5), false));
    EXPECT_TRUE(isBeingWritten(path));
  }
  EXPECT_FALSE(isBeingWritten(path));
  EXPECT_THAT(intactSteps(), ElementsAre(0, 1, 2, 3));
}

TEST_F(LogTest, ThoseWhoLookDoNotTakeEachOtherForAWriter) {
  auto countSightings = [&] {
    int sightings = 0;
    for (int look = 0; look < 50000; ++look)
      sightings += isBeingWritten(path) ? 1 : 0;
    return sightings;
  };
  std::future<int> other = std::async(std::launch::async, countSightings);
  EXPECT_EQ(countSightings(), 0);
  EXPECT_EQ(other.get(), 0);
}

struct Before {
  int32_t number = 0;
  DS_WIRE(number)
};
struct After {
  int32_t number = 0;
  std::string added = "default";
  DS_WIRE(number, added)
};

TEST(Wire, MembersCanBeAppended) {
  EXPECT_EQ(decode<Before>(encode(After{7, "x"}), "")->number, 7);
  EXPECT_EQ(decode<After>(encode(Before{7}), "")->added, "default");
}

TEST(Wire, RefusesValuesThatDoNotFit) {
  EXPECT_FALSE(decode<int32_t>(encode(int64_t{1} << 40), ""));
  EXPECT_FALSE(decode<ScalarType>(encode(12), ""));
  EXPECT_FALSE(decode<note::Note>(encode(std::vector<int>{99, 0}), ""));
  EXPECT_EQ(*decode<uint64_t>(encode(UINT64_MAX), ""), UINT64_MAX);
}

} // namespace
} // namespace ds::test
