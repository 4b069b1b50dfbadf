// Patterns and threads change how a kernel runs, and nothing that it gives.
#include "test/compiler/unit/Common.h"

namespace ds::test {
namespace {

DS_ON_EACH_PATH(Tuning);

constexpr size_t recordCount = 200'003;

const std::string corner = R"(
  input { double a, b; }
  output { float sum; }
  record {
    output.sum = input.a + input.b;
    if (input.a < 0.6 && input.b < 0.9) emit();
  })";

/// Runs that are kept whole, dropped whole and mixed, at no tile's boundary.
Block inRuns(std::vector<double> &a, std::vector<double> &b) {
  a = uniform(recordCount, 0, 1);
  b = uniform(recordCount, 0, 1, 2);
  for (size_t i = 0; i < recordCount; ++i) {
    if (i / 1700 % 3 == 0)
      a[i] = b[i] = a[i] / 2;
    else if (i / 1700 % 3 == 1)
      (i / 1700 % 2 ? a : b)[i] += 1;
  }
  Block block;
  block.add({"a", F64}, a)
      .add({"b", F64}, b)
      .add({"id", I32}, counting(recordCount), 4);
  block.add({"x", F64, 3}, uniform(3 * recordCount, 0, 1, 3));
  return block;
}

TEST_P(Tuning, EveryPatternAndThreadCountKeepsTheSameRecords) {
  std::vector<double> a, b, x = uniform(3 * recordCount, 0, 1, 3), keptA, keptX;
  Block block = inRuns(a, b);
  std::vector<int32_t> ids;
  std::vector<float> sums;
  for (size_t i = 0; i < recordCount; ++i) {
    if (a[i] < 0.6 && b[i] < 0.9) {
      ids.push_back(int32_t(i));
      keptA.push_back(a[i]);
      sums.push_back(float(a[i] + b[i]));
      keptX.insert(keptX.end(), &x[3 * i], &x[3 * i] + 3);
    }
  }
  ParamSet none;
  for (Pattern pattern :
       {Pattern::Sparse, Pattern::Dense, Pattern::Clustered}) {
    auto kernel =
        build({{chainOf({corner})}, block.layout, target(), {}, {pattern}});
    for (unsigned threads : {1, 2, 5}) {
      block.threads = threads;
      Outcome outcome = run(*kernel, block, {&none, 1})[0];
      EXPECT_TRUE(outcome.column<int32_t>("id") == ids);
      EXPECT_TRUE(outcome.column<double>("a") == keptA);
      EXPECT_TRUE(outcome.column<double>("x") == keptX);
      EXPECT_TRUE(outcome.column<float>("sum") == sums);
      EXPECT_EQ(outcome.pattern, Pattern::Clustered);
    }
  }
}

TEST_P(Tuning, ThePatternIsToldFromWhatIsKept) {
  auto patternOf = [](size_t records, double greatest) {
    Block block;
    block.add({"a", F64}, uniform(records, 0, greatest));
    return runText("input { double a; } record { if (input.a < 1) emit(); }",
                   block)
        .pattern;
  };
  EXPECT_EQ(patternOf(recordCount, 100), Pattern::Sparse);
  EXPECT_EQ(patternOf(recordCount, 2), Pattern::Dense);
  EXPECT_EQ(patternOf(recordCount, 1), Pattern::Clustered);
  EXPECT_EQ(patternOf(100, 2), std::nullopt);
}

TEST_P(Tuning, ThreadsLeaveEveryFeatureAsOneDoes) {
  for (std::string weight : {"", ", input.a"}) {
    std::string source = R"(
      input { double a; }
      feature moments all, by_half[2];
      feature quantiles sketch;
      feature histogram bins(10, 0, 1);
      record {
        observe(all, input.a, 0.3);
        observe(by_half[input.a > 0], input.a);
        observe(sketch, input.a);
        observe(bins, input.a)" +
                         weight + "); }";
    Block block;
    block.add({"a", F64}, uniform(2 * recordCount, -1, 2));
    FeatureSet alone = runText(source, block).features;
    EXPECT_EQ(statistic(alone.at(2), "count"), 2 * recordCount);
    block.threads = 3;
    EXPECT_TRUE(encode(runText(source, block).features) == encode(alone));
  }
}

TEST_P(Tuning, ThreadsCountTheRecordsThatReachAnOperator) {
  Block block;
  block.add({"id", I32}, counting(2 * recordCount)).threads = 3;
  Outcome outcome =
      run(chainOf({"input { int id; } record { if (input.id % 2) emit(); }",
                   "record { if (index == 150000) emit(); }"}),
          block, target());
  EXPECT_THAT(outcome.column<int32_t>("id"), ElementsAre(300'001));
}

TEST_P(Tuning, ThreadsReportTheLowestFaultAndSpareOtherServices) {
  std::vector<int32_t> divisors(4 * recordCount, 1);
  divisors[262'143] = divisors[262'144] = divisors[700'000] = 0;
  Block block;
  block.add({"d", I32}, divisors).threads = 4;
  auto kernel =
      build({{chainOf({"input { int d; } record { if (7 / input.d) emit(); }"}),
              chainOf({"input { int d; } record { if (input.d) emit(); }"})},
             block.layout,
             target()});
  std::vector<ParamSet> none(2);
  std::vector<Outcome> outcomes = run(*kernel, block, none);
  EXPECT_THAT(outcomes[0].fault, HasSubstr("record 262143)"));
  EXPECT_EQ(outcomes[1].kept, 4 * recordCount - 3);
}

} // namespace
} // namespace ds::test
