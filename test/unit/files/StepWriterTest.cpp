#include "runtime/store/write/StepShare.h"
#include "test/unit/files/Steps.h"

#include <fstream>

namespace ds::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class StepWriterTest : public testing::Test {
protected:
  /// Writer w has the blocks `shares[w]`.
  Expected<StoredStep>
  writeTogether(const ServiceRef &service,
                const std::vector<std::vector<BlockRef>> &shares,
                Sharing sharing) const {
    std::vector<Outline> outlines;
    for (uint32_t writer = 0; writer < shares.size(); ++writer) {
      auto own = outlineShare(output, {service, 7, {}, shares[writer]}, writer,
                              /*byRank=*/false);
      outlines.insert(outlines.end(), own->begin(), own->end());
    }
    StepWriter lead(output, "run", {service, 7}, outlines, /*isAlone=*/false);
    Status done = lead.assemble();
    auto places = done ? lead.plan({}, sharing) : done.error();
    if (!places)
      return places.error();
    for (const WritePlan &place : *places)
      if (auto wrote =
              writeShare(Draft(output, *service, 7, "run"),
                         {service, 7, {}, shares[place.stager]}, place);
          !wrote)
        done = wrote.error();
    return lead.commit(done);
  }

  TemporaryFolder folder;
  OutputFolder output{folder.path};
  std::vector<BlockRef> blocks = {blockOf(0, {1.5, -2}), blockOf(1, {3}),
                                  blockOf(2, {4, 5})};
};

TEST_F(StepWriterTest, OneWriterAndSeveralStoreTheSame) {
  Expected<StoredStep> alone =
      writeStep(output, "run", {plainService("alone"), 7, {}, blocks});
  ASSERT_OK(alone);
  EXPECT_EQ(alone->summary.kept, 5);
  EXPECT_THAT(*readField(output.stepFile("alone", 7), "x"),
              ElementsAre(1.5, -2, 3, 4, 5));
  for (const auto &[service, sharing] :
       {std::pair(plainService("shared"), Sharing::OneFile),
        {plainService("parts"), Sharing::Parts},
        {plainService("packed", Compression::Zstandard), Sharing::Parts},
        {plainService("merged", Compression::Zstandard),
         Sharing::MergedParts}}) {
    SCOPED_TRACE(service->key.name);
    Expected<StoredStep> together =
        writeTogether(service, {{blocks[0], blocks[2]}, {blocks[1]}}, sharing);
    ASSERT_OK(together);
    EXPECT_THAT(*readField(output.stepFile(service->key.name, 7), "x"),
                ElementsAre(1.5, -2, 3, 4, 5));
    EXPECT_TRUE(together->entry.fields == alone->entry.fields);
    EXPECT_EQ(listFolder(output.root / service->key.name).size(),
              sharing == Sharing::Parts ? 2 : 1);
  }
}

TEST_F(StepWriterTest, HdfFollowsTheLongestChainOfParts) {
  std::vector<std::vector<BlockRef>> shares;
  for (int32_t rank = 0; rank < 12; ++rank)
    shares.push_back({blockOf(rank, {1.0 * rank})});
  ASSERT_OK(writeTogether(plainService("atoms"), shares, Sharing::Parts));
  Path path = output.stepFile("atoms", 7);
  EXPECT_EQ(
      hdf5::readTable<double>(*hdf5::openFile(path), "x", H5T_NATIVE_DOUBLE)
          .at(11),
      11);
  std::filesystem::remove(partsFolder(path) / "run.5.h5");
  EXPECT_FALSE(hdf5::exists(*hdf5::openFile(path), "/x"));
}

TEST_F(StepWriterTest, OnlyAnIncompleteFileIsReplaced) {
  ServiceRef service = plainService("atoms");
  Expected<StoredStep> partial =
      writeStep(output, "run", {service, 7, {}, {blocks[0], blocks[2]}, {1}});
  ASSERT_OK(partial);
  EXPECT_FALSE(partial->summary.complete);
  EXPECT_THAT(InputFile::open(output.stepFile("atoms", 7))->missingRanks,
              ElementsAre(1));
  ASSERT_OK(writeStep(output, "run", {service, 7, {}, blocks}));
  EXPECT_FALSE(writeStep(output, "run", {service, 7, {}, {blockOf(0, {9})}}));
  EXPECT_THAT(*readField(output.stepFile("atoms", 7), "x"),
              ElementsAre(1.5, -2, 3, 4, 5));
}

TEST_F(StepWriterTest, AReaderFindsAChangedByte) {
  constexpr double marker = 0.1234567;
  ASSERT_OK(
      writeStep(output, "run",
                {plainService("atoms"), 7, {}, {blockOf(0, {1, marker})}}));
  Path path = output.stepFile("atoms", 7);
  std::string bytes = *readFile(path, 1 << 20);
  size_t at = bytes.find(std::string_view(
      reinterpret_cast<const char *>(&marker), sizeof(marker)));
  ASSERT_NE(at, std::string::npos);
  bytes[at] ^= 1;
  std::ofstream(path) << bytes;
  EXPECT_THAT(failureOf(readField(path, "x")), HasSubstr("'x'"));
}

} // namespace
} // namespace ds::test
