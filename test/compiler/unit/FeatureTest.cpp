// Features against sums in extended precision and against sorting.
#include "test/compiler/unit/Common.h"

#include <algorithm>
#include <cmath>

namespace ds::test {
namespace {

DS_ON_EACH_PATH(Features);

const std::string observer = R"(
  input { double x; }
  feature quantiles q;
  feature histogram h(4, 0, 2);
  record { observe(q, input.x); observe(h, input.x); })";

Block blockOf(const std::vector<double> &x) {
  Block block;
  return block.add({"x", F64}, x);
}

std::pair<double, double> meanAndVariance(const std::vector<double> &x) {
  long double offset = 0, squares = 0;
  for (double value : x)
    offset += static_cast<long double>(value - x[0]) / x.size();
  for (double value : x)
    squares += std::pow(value - x[0] - offset, 2);
  return {double(x[0] + offset), double(squares / x.size())};
}

TEST_P(Features, VarianceSurvivesAHugeMean) {
  for (double mean : {0.0, 1e9, -1e15}) {
    std::vector<double> x = uniform(200001, mean - 2, mean + 2);
    Feature q = runText(observer, blockOf(x)).features[0];
    auto [expectedMean, variance] = meanAndVariance(x);
    EXPECT_NEAR(statistic(q, "mean"), expectedMean,
                1e-14 + 2e-16 * std::fabs(mean));
    EXPECT_NEAR(statistic(q, "variance"), variance, 1e-12);
    EXPECT_EQ(statistic(q, "min"), *std::ranges::min_element(x));
    EXPECT_EQ(statistic(q, "max"), *std::ranges::max_element(x));
    EXPECT_EQ(statistic(q, "count"), 200001);
  }
}

TEST_P(Features, QuantilesAreWithinOnePercent) {
  std::vector<double> x = uniform(50000, -40, 40);
  for (size_t i = 0; i < x.size(); ++i)
    x[i] = (int(i % 3) - 1) * std::exp(x[i]);
  Summary summary = runText(observer, blockOf(x)).features[0].elements[0];
  std::ranges::sort(x);
  for (int percent = 1; percent <= 100; ++percent) {
    double p = percent / 100.0;
    double exact = x[size_t(std::ceil(p * double(x.size()))) - 1];
    EXPECT_NEAR(quantile(summary, p), exact, 0.01 * std::fabs(exact)) << p;
  }
}

TEST_P(Features, HistogramEdgesAndNan) {
  FeatureSet features =
      runText(observer, blockOf({-0.0, -1e-300, 0.5, 1.999, 2, NAN, INFINITY,
                                 -INFINITY, 0.49}))
          .features;
  EXPECT_THAT(statisticValues(features[1], "counts"), ElementsAre(2, 1, 0, 1));
  EXPECT_THAT(statisticValues(features[1], "edges"),
              ElementsAre(0, 0.5, 1, 1.5, 2));
  EXPECT_EQ(statistic(features[1], "under"), 2);
  EXPECT_EQ(statistic(features[1], "over"), 2);
  EXPECT_EQ(statistic(features[1], "nan"), 1);
  EXPECT_EQ(statistic(features[0], "nan"), 1);
  EXPECT_EQ(statistic(features[0], "count"), 8);
  EXPECT_EQ(quantile(features[0].elements[0], 0.99), INFINITY);
}

TEST_P(Features, WeightsAndArrays) {
  FeatureSet features = runText(R"(
      input { double x; }
      feature moments m[2]; feature histogram h(2, 0, 4);
      record { observe(m[index % 2], input.x, index); observe(h, input.x, 0.5); })",
                                blockOf({9, 1, 2, 3, 5}))
                            .features;
  EXPECT_THAT(statisticValues(features[0], "count"), ElementsAre(6, 4));
  EXPECT_THAT(statisticValues(features[0], "mean"), ElementsAre(4, 2.5));
  EXPECT_THAT(statisticValues(features[0], "max"), ElementsAre(5, 3));
  EXPECT_THAT(statisticValues(features[1], "counts"), ElementsAre(0.5, 1));
}

TEST_P(Features, CovarianceSurvivesUnlikeScalesAndAHugeMean) {
  std::vector<double> x = uniform(150001, 1e9, 1e9 + 1), p = x;
  for (size_t i = 0; i < x.size(); ++i)
    p[i] = 1e-22 * (x[i] - 1e9 + double(i % 5));
  long double meanX = 0, meanP = 0, products = 0;
  for (size_t i = 0; i < x.size(); ++i) {
    meanX += static_cast<long double>(x[i] - 1e9) / x.size();
    meanP += static_cast<long double>(p[i]) / x.size();
  }
  for (size_t i = 0; i < x.size(); ++i)
    products += (x[i] - 1e9 - meanX) * (p[i] - meanP) / x.size();
  Block block = blockOf(x);
  Feature beam = runText(R"(
      input { double x; double p; }
      feature moments beam[2];
      record { observe(beam, (double[2]){input.x, input.p}); })",
                         block.add({"p", F64}, p))
                     .features[0];
  std::vector<double> matrix = statisticValues(beam, "covariance");
  EXPECT_NEAR(matrix[1], double(products), 1e-34);
  EXPECT_EQ(matrix[2], matrix[1]);
  EXPECT_NEAR(matrix[0], meanAndVariance(x).second, 1e-12);
}

TEST_P(Features, OfEqualExtremesTheLowestLabelIsKept) {
  FeatureSet features = runText(R"(
      input { double x; }
      feature moments m; feature quantiles none;
      record {
        observe(m, input.x, 1, 100 - index);
        observe(none, input.x, 0, index);
      })",
                                blockOf({NAN, 7, -1, 7, 3, -1, 2, 2, 2, 7, 0}))
                            .features;
  EXPECT_EQ(statistic(features[0], "argmin"), 95);
  EXPECT_EQ(statistic(features[0], "argmax"), 91);
  EXPECT_FALSE(features[0].weighted);
  EXPECT_TRUE(std::isnan(statistic(features[1], "argmax")));
}

TEST(Merging, SharesGiveTheWholeAndPathsAgreeToTheBit) {
  std::vector<double> x = uniform(150000, 1e6, 1e6 + 1);
  ServiceProgram program = chainOf({observer});
  FeatureSet whole = run(program, blockOf(x)).features;
  EXPECT_EQ(encode(whole),
            encode(run(program, blockOf(x), scalarTarget()).features));

  FeatureSet a = run(program, blockOf({x.begin(), x.begin() + 7})).features;
  FeatureSet b = run(program, blockOf({x.begin() + 7, x.end()})).features;
  FeatureSet empty = run(program, blockOf({})).features;
  EXPECT_TRUE(std::isnan(statistic(empty[0], "mean")));
  EXPECT_EQ(statistic(empty[0], "sum"), 0);
  const FeatureSet *shares[] = {&a, nullptr, &b};
  FeatureSet merged = orThrow(mergeFeatures(empty, shares));
  EXPECT_EQ(merged[0].elements[0].weights, whole[0].elements[0].weights);
  EXPECT_NEAR(statistic(merged[0], "variance"), meanAndVariance(x).second,
              1e-14);

  b[1].hi = 3;
  EXPECT_THAT(mergeFeatures(empty, shares).error().message,
              HasSubstr("other edges"));
  b.pop_back();
  EXPECT_THAT(mergeFeatures(empty, shares).error().message,
              HasSubstr("rank 2"));
}

TEST(Specializers, AssignParamsWarnOfNanAndSignal) {
  ServiceProgram program = chainOf({R"(input { double x; }
      param double cut = 7; param int n = 5; param double bin[2];
      feature quantiles q; feature histogram h(2, 0, cut);
      record { observe(q, input.x); observe(h, input.x); }
      specialize {
        cut = quantile(q, 1);
        n = (int)q.mean;
        for (int b = 0; b < 2; b++) bin[b] = h.counts[b];
        if (q.count > 2) signal("many");
        if (step == 9) bin[(int)q.count] = 0;
      })"});
  ParamSet params = orThrow(checkProgram(program)).params;
  auto code = orThrow(
      Specializer::load(orThrow(compileSpecializer(program, hostTarget()))));
  FeatureSet empty = orThrow(code->emptyFeatures(params));
  EXPECT_EQ(empty[1].hi, 7);
  Specialization none = orThrow(code->specialize(params, empty, 3));
  EXPECT_EQ(none.params, params);
  EXPECT_THAT(none.warnings,
              ElementsAre("a.ds:6:13: warning: NaN was assigned to the param "
                          "'cut', which keeps its value (step 3)",
                          HasSubstr("'n'")));

  FeatureSet seen = run(program, blockOf({1, 2, 6})).features;
  Specialization some = orThrow(code->specialize(params, seen, 4));
  ASSERT_TRUE(assign(params, {"cut", {}, {6.0}}));
  ASSERT_TRUE(assign(params, {"n", {}, {3.0}}));
  ASSERT_TRUE(assign(params, {"bin", {2}, {2.0, 1.0}}));
  EXPECT_EQ(some.params, params);
  EXPECT_THAT(some.signals, ElementsAre("many"));
  EXPECT_EQ(code->specialize(params, seen, 9).error().message,
            "a.ds:10:28: error: index 3 is outside 'bin', which has 2 elements "
            "(step 9)");
}

} // namespace
} // namespace ds::test
