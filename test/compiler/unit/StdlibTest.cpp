// Each standard operator against its description, written out in C++.
#include "runtime/config/Operators.h"
#include "test/compiler/support/Numbers.h"
#include "test/compiler/unit/Common.h"

#include <algorithm>
#include <cmath>

namespace ds::test {
namespace {

constexpr size_t count = 5000;

class Stdlib : public testing::Test {
protected:
  /// Keeps the params from the last call of specialize(), if there was one.
  Outcome apply(const std::string &name,
                const std::vector<std::string> &settings = {}) {
    program = {name, orThrow(loadOperators({{"std:" + name}}, {}))};
    if (program.operators[0].file.text.find("double value;") !=
        std::string::npos)
      program.bindings = {{"value", {"T"}}};
    if (name.ends_with('3'))
      program.bindings = {{"value", {"x"}}};
    CheckedProgram checked = orThrow(checkProgram(program));
    EXPECT_EQ(checked.warnings, "");
    if (params.empty())
      params = checked.params;
    for (const std::string &setting : settings)
      EXPECT_TRUE(assign(params, orThrow(parseParamAssignment(setting))));

    Block block{.step = 4};
    block.add({"id", I32}, counting(count)).add({"x", F64, 3}, x);
    block.add({"v", F64, 3}, x).add({"T", F64}, t).add({"mass", F64}, mass);
    double cell[3] = {2, 0, 1.5};
    block.attributes = {{"cell", F64, copyBytes(cell, sizeof(cell))}};
    return run(*build({{program}, block.layout, hostTarget()}), block,
               {&params, 1})[0];
  }

  Specialization specialize(const Outcome &outcome) {
    auto code = orThrow(
        Specializer::load(orThrow(compileSpecializer(program, hostTarget()))));
    Specialization result =
        orThrow(code->specialize(params, outcome.features, 4));
    params = result.params;
    return result;
  }

  static void expectKept(const Outcome &outcome,
                         const std::function<bool(size_t)> &wanted) {
    std::vector<int32_t> ids = counting(count);
    std::erase_if(ids, std::not_fn(wanted));
    ASSERT_THAT(ids.size(),
                testing::AllOf(testing::Gt(0U), testing::Lt(count)));
    EXPECT_EQ(outcome.column<int32_t>("id"), ids);
  }

  bool within(size_t i, size_t d, double lo, double hi) const {
    return lo <= x[3 * i + d] && x[3 * i + d] < hi;
  }
  double length(size_t i) const {
    return std::hypot(x[3 * i], x[3 * i + 1], x[3 * i + 2]);
  }

  std::vector<double> x = uniform(3 * count, -2, 2);
  std::vector<double> t = uniform(count, 100, 200, 2);
  std::vector<double> mass = uniform(count, 1, 9, 3);
  ServiceProgram program;
  ParamSet params;
};

TEST_F(Stdlib, Box) {
  x[0] = x[1] = x[2] = x[4] = x[5] = 0;
  x[3] = 1;
  expectKept(apply("box"), [&](size_t i) {
    return within(i, 0, 0, 1) && within(i, 1, 0, 1) && within(i, 2, 0, 1);
  });
}

TEST_F(Stdlib, PeriodicBox) {
  expectKept(apply("periodic_box", {"lo=[1.5,0,-5]", "hi=[2.5,1,5]"}),
             [&](size_t i) {
               return (within(i, 0, 1.5, 2) || within(i, 0, -0.5, 0.5) ||
                       within(i, 0, -2, -1.5)) &&
                      within(i, 1, 0, 1);
             });
}

TEST_F(Stdlib, MovingBox) {
  expectKept(apply("moving_box", {"velocity=[0.25,0,-0.5]"}), [&](size_t i) {
    return within(i, 0, 1, 2) && within(i, 1, 0, 1) && within(i, 2, -2, -1);
  });
}

TEST_F(Stdlib, FollowingBox) {
  double center[3] = {}, total = std::accumulate(mass.begin(), mass.end(), 0.0);
  for (size_t i = 0; i < x.size(); ++i)
    center[i % 3] += (x[i] += mass[i / 3]) * mass[i / 3] / total;
  specialize(apply("following_box", {"size=[4,4,4]"}));
  expectKept(apply("following_box"), [&](size_t i) {
    return std::ranges::all_of(std::array{0, 1, 2}, [&](int d) {
      return within(i, d, center[d] - 2, center[d] + 2);
    });
  });
}

TEST_F(Stdlib, Sphere) {
  expectKept(apply("sphere", {"center=[1,0,0]", "radius=1.5"}), [&](size_t i) {
    return std::hypot(x[3 * i] - 1, x[3 * i + 1], x[3 * i + 2]) < 1.5;
  });
}

TEST_F(Stdlib, Plane) {
  expectKept(
      apply("plane", {"point=[1,0,0]", "normal=[3,4,0]"}), [&](size_t i) {
        return std::fabs(0.6 * (x[3 * i] - 1) + 0.8 * x[3 * i + 1]) <= 0.5;
      });
}

TEST_F(Stdlib, Threshold) {
  t[0] = 150;
  t[1] = NAN;
  expectKept(apply("threshold", {"lo=150"}),
             [&](size_t i) { return t[i] >= 150; });
}

TEST_F(Stdlib, IdRange) {
  EXPECT_THAT(apply("id_range", {"first=7", "last=9"}).column<int32_t>("id"),
              ElementsAre(7, 8, 9));
}

TEST_F(Stdlib, EveryNth) {
  expectKept(apply("every_nth", {"n=7"}), [](size_t i) { return i % 7 == 0; });
}

TEST_F(Stdlib, RandomSample) {
  auto ids = apply("random_sample", {"fraction=0.3"}).column<int32_t>("id");
  EXPECT_NEAR(double(ids.size()), 0.3 * count, 4 * std::sqrt(0.21 * count));
  EXPECT_EQ(apply("random_sample").column<int32_t>("id"), ids);
  EXPECT_NE(apply("random_sample", {"seed=1"}).column<int32_t>("id"), ids);
  EXPECT_EQ(apply("random_sample", {"fraction=1"}).kept, count);
}

TEST_F(Stdlib, Tag) {
  Outcome outcome = apply("tag");
  EXPECT_EQ(outcome.column<double>("T"), t);
  EXPECT_NEAR(statistic(outcome.features[0], "mean"),
              std::accumulate(t.begin(), t.end(), 0.0) / count, 1e-10);
}

TEST_F(Stdlib, Histogram) {
  Outcome outcome = apply("histogram", {"lo=100", "hi=228", "follow=true"});
  std::vector<double> counts(64);
  for (double value : t)
    ++counts[size_t(value - 100) / 2];
  EXPECT_EQ(outcome.kept, 0U);
  EXPECT_EQ(statisticValues(outcome.features[0], "counts"), counts);
  specialize(outcome);
  Feature followed = apply("histogram").features[0];
  EXPECT_EQ(followed.lo, *std::ranges::min_element(t));
  EXPECT_EQ(statistic(followed, "under") + statistic(followed, "over"), 0);
  EXPECT_GT(statisticValues(followed, "counts").back(), 0);
}

TEST_F(Stdlib, Tails) {
  Outcome first = apply("tails", {"fraction=0.1"});
  EXPECT_EQ(first.kept, count);
  specialize(first);
  double cut = loadNumber(params[1].value.data(), F64).real;
  std::vector<double> speeds = first.column<double>("speed");
  std::ranges::sort(speeds);
  EXPECT_NEAR(cut, speeds[count * 9 / 10 - 1], 0.01 * cut);
  expectKept(apply("tails"), [&](size_t i) { return length(i) >= cut; });
}

TEST_F(Stdlib, Outliers) {
  t[10] = 400;
  t[20] = -100;
  t[30] = INFINITY;
  Outcome first = apply("outliers");
  EXPECT_EQ(first.kept, 0U);
  specialize(first);
  EXPECT_THAT(apply("outliers").column<int32_t>("id"), ElementsAre(10, 20, 30));
}

TEST_F(Stdlib, Magnitude) {
  std::vector<double> lengths = apply("magnitude").column<double>("magnitude");
  for (size_t i = 0; i < count; ++i)
    ASSERT_DOUBLE_EQ(lengths.at(i), length(i));
}

TEST_F(Stdlib, Watchdog) {
  EXPECT_THAT(specialize(apply("watchdog")).signals, ElementsAre());
  t[3] = NAN;
  EXPECT_THAT(specialize(apply("watchdog")).signals, ElementsAre("nan"));
  t[5] = 201;
  Outcome outcome = apply("watchdog", {"hi=200"});
  EXPECT_THAT(outcome.column<int32_t>("id"), ElementsAre(3, 5));
  EXPECT_THAT(specialize(outcome).signals, ElementsAre("nan", "out_of_range"));
}

TEST_F(Stdlib, ToFloat) {
  EXPECT_EQ(apply("to_float").column<float>("T"),
            std::vector<float>(t.begin(), t.end()));
}

TEST_F(Stdlib, ToHalf) {
  // Just above a tie, which rounding through a float would get wrong.
  t = {1, -2, 65504, 65520, 0x1p-24, 1 + 0x1p-11 + 0x1p-40};
  t.resize(count);
  std::vector<uint16_t> bits = {0x3C00, 0xC000, 0x7BFF, 0x7C00, 1, 0x3C01};
  bits.resize(count);
  EXPECT_EQ(apply("to_half").column<uint16_t>("T"), bits);
}

TEST_F(Stdlib, ConversionsOfVectors) {
  EXPECT_EQ(apply("to_float3").column<float>("x"),
            std::vector<float>(x.begin(), x.end()));
  std::vector<_Float16> halves = apply("to_half3").column<_Float16>("x");
  std::vector<double> rounded =
      apply("quantize3", {"error=0.01"}).column<double>("x");
  for (size_t i = 0; i < x.size(); ++i) {
    ASSERT_EQ(double(halves.at(i)), double(_Float16(x[i])));
    ASSERT_EQ(rounded.at(i), std::rint(x[i] * 64) / 64);
  }
}

TEST_F(Stdlib, Quantize) {
  t[0] = 1e308;
  t[1] = -1e-320;
  std::vector<double> rounded =
      apply("quantize", {"error=0.01"}).column<double>("T");
  for (size_t i = 0; i < count; ++i) {
    ASSERT_LE(std::fabs(rounded.at(i) - t[i]), 0.01);
    ASSERT_EQ(std::fmod(rounded[i], 1.0 / 64), 0);
  }
  EXPECT_EQ(apply("quantize", {"error=0"}).column<double>("T"), t);
}

} // namespace
} // namespace ds::test
