#include "runtime/pipeline/collective/Collectives.h"
#include "test/unit/files/Steps.h"

namespace ds::test {
namespace {

class CollectiveTest : public testing::Test {
protected:
  CollectiveTest() {
    std::mt19937 random = repeatableRandom();
    for (double &each : x)
      each = std::uniform_real_distribution(0.0, 8.0)(random);
    auto middle = x.begin() + 70'001;
    (void)writeStep(
        output, "run",
        {plainService("in"),
         0,
         {},
         {blockOf(0, {x.begin(), middle}), blockOf(1, {middle, x.end()})}});
  }

  /// The field that the action stores, given so much memory.
  std::vector<double> resultOf(const auto &action, const std::string &field,
                               uint64_t memoryBytes = 1 << 28) {
    std::string name = "out" + std::to_string(++runs);
    std::filesystem::create_directories(output.state());
    TaskResult done = runCollective(
        {alone, output, "run", plainService(name), 0, memoryBytes},
        *InputFile::open(output.stepFile("in", 0)), action);
    auto values =
        done ? readField(output.stepFile(name, 0), field) : done.error();
    EXPECT_EQ(failureOf(values), "<success>");
    return values ? *values : std::vector<double>();
  }

  TemporaryFolder folder;
  OutputFolder output{folder.path};
  Communicator alone;
  std::vector<double> x = std::vector<double>(200'000);
  int runs = 0;
};

TEST_F(CollectiveTest, SortsInMemoryAndOutOfIt) {
  std::ranges::sort(x);
  EXPECT_TRUE(resultOf(action::Sort{{"x"}}, "x") == x);
  EXPECT_TRUE(resultOf(action::Sort{{"x"}}, "x", 1 << 20) == x);
}

TEST_F(CollectiveTest, KeepsTheTopRecords) {
  std::ranges::sort(x, std::greater());
  x.resize(10);
  EXPECT_EQ(resultOf(action::Sort{{"x"}, /*descending=*/true, 10}, "x"), x);
}

} // namespace
} // namespace ds::test
