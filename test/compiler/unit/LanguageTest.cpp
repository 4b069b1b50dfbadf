// What programs mean. The C parts are also compiled here, as C++, for the
// answer.
#include "abi/MathLibrary.h"
#include "compiler/Inspect.h"
#include "test/compiler/unit/Common.h"

#include <cmath>

namespace ds::test {
namespace {

DS_ON_EACH_PATH(Language);

/// `f(input.n)` for each n, where `code` defines `long f(long)`.
std::vector<int64_t> mapWith(const std::string &code,
                             const std::vector<int64_t> &n,
                             const Target &target) {
  Block block;
  return run(chainOf({code + "\ninput { long n; } output { long n; }"
                             "record { output.n = f(input.n); emit(); }"}),
             block.add({"n", I64}, n), target)
      .column<int64_t>("n");
}

#define EXPECT_AS_IN_C(...)                                                    \
  do {                                                                         \
    struct Native {                                                            \
      __VA_ARGS__                                                              \
    };                                                                         \
    std::vector<int64_t> n(41), expected;                                      \
    std::iota(n.begin(), n.end(), -5);                                         \
    for (int64_t value : n)                                                    \
      expected.push_back(Native().f(value));                                   \
    EXPECT_EQ(mapWith(#__VA_ARGS__, n, target()), expected);                   \
  } while (false)

TEST_P(Language, LoopsOfDifferentLengths) {
  EXPECT_AS_IN_C(long f(long n) {
    long steps = 0;
    for (; n > 1; steps++) {
      if (steps == 20)
        return -n;
      n = n % 2 ? 3 * n + 1 : n / 2;
    }
    return steps;
  });
}

TEST_P(Language, StructsEnumsAndArrayParameters) {
  EXPECT_AS_IN_C(
      enum Side{Left, Right = 5}; struct Cell {
        char tag;
        double at[2];
        short side;
      };
      void shift(struct Cell cells[], int count) {
        for (int i = count - 1; i > 0; i--)
          cells[i] = cells[i - 1];
      } long f(long n) {
        struct Cell cells[9] = {{'a', {1.5, 2}, Right}, {'b', {3, 4}, Left}};
        cells[n & 7].at[n & 1] += 10;
        shift(cells, (int)(n & 3) + 2);
        return (long)(cells[2].at[0] * 2 + cells[2].at[1]) * cells[1].tag +
               cells[2].side + (long)sizeof cells;
      });
}

TEST_P(Language, Preprocessor) {
  EXPECT_THAT(mapWith(R"(
      #include <stdint.h>
      #define GLUE(a, b) a##b
      #define TWICE(f, ...) f(f(__VA_ARGS__))
      #define NEXT(x) (x + 1)
      #if defined(NEXT) && GLUE(1, 0) > 9 && !defined OTHER
      #  define n (n * 2)
      #elif 1
      #  error wrong branch
      #else
         it's never read
      #endif
      #undef n
      const int table[] = {[2] = 7, 8};
      long f(long n) {
      #define n (n * 2)
        return TWICE(NEXT, n) + table[3] * (long)(sizeof table / sizeof(int));
      #undef n
      })",
                      {1, 10}, target()),
              ElementsAre(36, 54));
}

// The expected values are those of gcc -std=c11 on the same text.
TEST_P(Language, LessCommonC) {
  EXPECT_THAT(mapWith(R"(
      #include <math.h>
      typedef struct { int lo[3], hi[3]; } Box;
      _Static_assert(sizeof(uint_fast32_t) == 8 && sizeof(int_least16_t) == 2, "LP64");
      const Box box = {.lo[2] = 5, .hi = {1, 2}, .lo[0] = 3};
      double floor(double);
      long hash(long n);
      long sum(int count, const int v[count]) {
        long total = 0;
        for (int i = 0; i < count; i++) total += v[i];
        return total;
      }
      long last(const int v[static 3]) { return v[2]; }
      long f(long n) {
        Box boxes[] = {[1].hi[2] = (int)n, [0].lo[1] = 7};
        return sum(3, box.lo) + 10 * last(boxes[1].hi) + 100 * boxes[0].lo[1] + hash(n) +
               (long)(UINT64_C(1) << 40 >> 30) + (long)floor(n / 2.0) +
               isless(n * 1.0, 2.0) + isunordered(NAN, 1.0) + (long)sizeof boxes;
      }
      long hash(long n) { return 10000 * n; })",
                      {1, 5}, target()),
              ElementsAre(11792, 51833));
}

TEST_P(Language, CarefulLoopBoundsAreRaisedAndMeanTheSame) {
  for (std::string loop :
       {"for (i = 0; i + 2 < element_count; i += 3)",
        "for (i = 0; i < element_count - 2; i += 3)",
        "int n = element_count; for (int i = 0; i + 2 < n; i += 3)"}) {
    std::string text = "sample:x:{ " + loop +
                       " if (input.x[i + 2] % 2) FFMarshalArrayElement(i); }";
    for (size_t count : {0, 2, 30, 31, 32}) {
      Block block;
      block.add({"x", I32}, counting(count));
      std::vector<int32_t> expected;
      for (int32_t i = 0; i + 2 < int32_t(count); i += 3)
        if ((i + 2) % 2)
          expected.push_back(i);
      EXPECT_EQ(runText(text, block).column<int32_t>("x"), expected) << text;
      EXPECT_THAT(
          orThrow(explainKernel({{chainOf({text})}, block.layout, target()})),
          HasSubstr("raised to a loop over records"))
          << text;
    }
  }
  Block block;
  block.add({"x", I32}, counting(6));
  EXPECT_THAT(runText("sample:x:{ for (i = 0; i + 3 < element_count; i += 3) "
                      "FFMarshalArrayElement(i); }",
                      block)
                  .column<int32_t>("x"),
              ElementsAre(0));
  EXPECT_THAT(
      runText("input { int x; } block { long n = element_count;"
              "for (long i = 0; i < n; i++) if (input.x[i] > n / 2) emit(i); }",
              block)
          .column<int32_t>("x"),
      ElementsAre(4, 5));
}

TEST_P(Language, WhatCLeavesUndefined) {
  auto map = [](const std::string &expression, const std::vector<int64_t> &n) {
    return mapWith("long f(long n) { int zero; return " + expression + "; }", n,
                   target());
  };
  EXPECT_THAT(map("INT_MAX + (int)n + zero", {1}), ElementsAre(INT32_MIN));
  EXPECT_THAT(map("1 << n", {33, -1}), ElementsAre(2, INT32_MIN));
  EXPECT_THAT(map("LONG_MIN / n + LONG_MIN % n", {-1}), ElementsAre(INT64_MIN));
  EXPECT_THAT(map("INT_MIN / (int)n", {-1}), ElementsAre(INT32_MIN));
  EXPECT_THAT(map("(int)(n * INFINITY)", {1, -1, 0}),
              ElementsAre(INT32_MAX, INT32_MIN, 0));
  EXPECT_THAT(map("(uint8_t)(n * 1.0)", {300, -3}), ElementsAre(255, 0));
}

TEST_P(Language, NoRewriteChangesAFloatingPointResult) {
  Block block;
  block.add({"z", F32}, std::vector{-0.0F})
      .add({"n", U64}, std::vector{UINT64_MAX});
  std::vector<double> y = runText(R"(
      input { float z; uint64_t n; } output { double y[2]; }
      record {
        if (!(input.z > 0.0)) output.y[0] = input.z;
        output.y[1] = (_Float16)(input.n & 0x8000000000000000);
        emit();
      })",
                                  block)
                              .column<double>("y");
  EXPECT_TRUE(std::signbit(y.at(0)));
  EXPECT_EQ(y.at(1), INFINITY);
}

TEST_P(Language, HashIsSplitMix64) {
  // The generator's published first outputs for the seed 0.
  EXPECT_THAT(
      mapWith("long f(long n) { return (long)hash(0, n); }", {0, 1}, target()),
      ElementsAre(0xE220A8397B1DCDAF, 0x6E789E6AA1B965F4));
}

TEST_P(Language, RandomIsUniformAndVariesWithEachKey) {
  auto draw = [](int64_t step, int32_t rank) {
    Block block{.count = 20000, .step = step, .rank = rank};
    return runText("output { double r[2]; } record { output.r[0] = random(); "
                   "output.r[1] = random(); emit(); }",
                   block)
        .column<double>("r");
  };
  std::vector<double> r = draw(1, 0), squares(16);
  for (size_t i = 0; i < r.size(); i += 2)
    ++squares.at(size_t(r[i] * 4) * 4 + size_t(r[i + 1] * 4));
  EXPECT_THAT(squares, testing::Each(testing::DoubleNear(1250, 140)));
  EXPECT_EQ(draw(1, 0), r);
  EXPECT_NE(draw(2, 0), r);
  EXPECT_NE(draw(1, 1), r);
}

const std::string bounds = "param double bbx = 0.9, bby = 0.8, bbz = 0.7, "
                           "bbx2 = 0.1, bby2 = 0.2, bbz2 = 0.3;\n";
const std::string nestedTests = R"(
  for(i= 0; i < element_count; i=i+3) {
    if(input.x[i] > bbx2 && input.x[i] < bbx) {
      if(input.x[i+1] > bby2 && input.x[i+1] < bby) {
        if(input.x[i+2] > bbz2 && input.x[i+2] < bbz) {)";

TEST_P(Language, SampleAndFilter) {
  std::vector<double> x = uniform(3003, 0, 1), inside;
  for (size_t i = 0; i < x.size(); i += 3)
    if (x[i] > 0.1 && x[i] < 0.9 && x[i + 1] > 0.2 && x[i + 1] < 0.8 &&
        x[i + 2] > 0.3 && x[i + 2] < 0.7)
      inside.insert(inside.end(), &x[i], &x[i] + 3);
  std::string sample = bounds + "sample:x:{" + nestedTests +
                       "FFMarshalArrayElement(i); FFMarshalArrayElement(i+1);"
                       "FFMarshalArrayElement(i+2); }}}}}";
  std::string filter = bounds + "filter:x:{" + nestedTests +
                       "output.x[j] = input.x[i]; output.x[j+1] = input.x[i+1];"
                       "output.x[j+2] = input.x[i+2];";
  for (auto [components, gap] :
       {std::pair{3U, 0}, {3, 8}, {1, 0}, {1, 8}, {7, 0}}) {
    Block block;
    block.add({"x", F64, components}, x, gap);
    for (const std::string &source : {sample, filter + "j += 3; }}}}}"}) {
      EXPECT_EQ(runText(source, block).column<double>("x"), inside);
      EXPECT_THAT(
          orThrow(explainKernel({{chainOf({source})}, block.layout, target()})),
          HasSubstr("raised to a loop over records"));
    }
    EXPECT_EQ(runText(filter + "}}}}}", block).column<double>("x"),
              std::vector(inside.end() - 3, inside.end()));
  }
}

TEST_P(Language, FlatBodiesKeepTheStoredTypeAndFillGapsWithZero) {
  Block block;
  block.add({"x", I32}, counting(6));
  EXPECT_THAT(
      runText("filter:x:{ output.x[3] = input.x[5] % 3 + output.x[4]; }", block)
          .column<int32_t>("x"),
      ElementsAre(0, 0, 0, 2));
}

TEST_P(Language, FlatBodiesNameTheRecordOfAFault) {
  // The first is raised if the scalars are even in number; the second never is.
  for (std::string source :
       {"filter:x:{ for (i = 0; i + 1 < element_count; i += 2) "
        "output.x[j++] = 1 / (input.x[i] - 10); }",
        "filter:x:{ output.x[0] = 1 / (input.x[10] - 10); }"}) {
    for (auto [scalars, gap] : {std::pair{18, 0}, {18, 4}, {21, 0}, {21, 4}}) {
      Block block;
      block.add({"x", I32, 3}, counting(scalars), gap);
      EXPECT_THAT(runText(source, block).fault, testing::EndsWith("record 3)"));
    }
  }
}

TEST_P(Language, RaisedFlatBodiesFollowOtherOperatorsAndMayContinue) {
  Block block;
  block.add({"id", I32}, counting(4));
  block.add({"x", I32, 3}, counting(12));
  Outcome outcome = run(
      chainOf({"input { int id; } record { if (input.id != 1) emit(); }", R"(
      sample:x:{
        for (i = 0; i < element_count; i++) {
          if (input.x[i] % 2) continue;
          FFMarshalArrayElement(i);
        }
      })",
               "input { int x; } record { if (input.x != 6) emit(); }"}),
      block, target());
  EXPECT_THAT(outcome.column<int32_t>("x"), ElementsAre(0, 2, 8, 10));
}

TEST_P(Language, BlockBodiesReorderBetweenRecordOperators) {
  Block block;
  block.add({"id", I32}, counting(10));
  Outcome outcome = run(chainOf({"record { if (index % 3 == 0) emit(); }", R"(
      input { int id; } output { int sum; }
      block {
        for (long i = element_count - 1; i >= 0; i--) { output.sum += input.id[i]; emit(i); }
      })",
                                 "record { if (index != 1) emit(); }"}),
                        block, target());
  EXPECT_THAT(outcome.column<int32_t>("id"), ElementsAre(9, 3, 0));
  EXPECT_THAT(outcome.column<int32_t>("sum"), ElementsAre(9, 18, 18));
}

template <class T>
void expectWithinOneUlp(const MathFunction &function,
                        long double (*exact)(long double, long double)) {
  std::vector<double> small = uniform(3000, -1, 1),
                      scale = uniform(3000, -1, 1, 2);
  for (size_t i = 0; i < small.size(); ++i) {
    double reach[] = {1, 8, 711,
                      std::pow(std::numeric_limits<T>::max(), scale[i])};
    auto x = T(small[i] * reach[i % 4]), y = T(scale[i] * 9);
    if (i % 50 == 0)
      x = T(709 + 1.4 * small[i]);
    // The exceptions that docs/language.md lists.
    bool isDouble = sizeof(T) == sizeof(double);
    x = isDouble && function.name == "lgamma" ? std::fabs(x) : x;
    double allowed = isDouble && function.name == "erfc" ? 1.5 : 1;
    long double wanted = exact(x, y);
    T got = function(x, y), nearest = T(wanted);
    if (got == nearest || (std::isnan(got) && std::isnan(nearest)) ||
        (isDouble && std::fpclassify(nearest) == FP_SUBNORMAL))
      continue;
    T ulp =
        std::nextafter(std::fabs(nearest), T(INFINITY)) - std::fabs(nearest);
    ASSERT_LE(std::fabs(got - wanted) / ulp, allowed)
        << function.name << "(" << x << ", " << y << ") in " << sizeof(T)
        << " bytes";
  }
}

TEST(Math, WithinOneUlpOfExtendedPrecision) {
  using Real = long double;
#define DS_UNARY(f)                                                            \
  {                                                                            \
    #f, [](Real x, Real) { return f##l(x); }                                   \
  }
  const std::map<std::string_view, Real (*)(Real, Real)> exact = {
      DS_UNARY(acos),   DS_UNARY(acosh),   DS_UNARY(asin),    DS_UNARY(asinh),
      DS_UNARY(atan),   DS_UNARY(atanh),   DS_UNARY(cbrt),    DS_UNARY(cos),
      DS_UNARY(cosh),   DS_UNARY(erf),     DS_UNARY(erfc),    DS_UNARY(exp),
      DS_UNARY(exp10),  DS_UNARY(exp2),    DS_UNARY(expm1),   DS_UNARY(log),
      DS_UNARY(log10),  DS_UNARY(log1p),   DS_UNARY(log2),    DS_UNARY(sin),
      DS_UNARY(sinh),   DS_UNARY(tan),     DS_UNARY(tanh),    DS_UNARY(tgamma),
      DS_UNARY(lgamma), {"atan2", atan2l}, {"hypot", hypotl}, {"pow", powl}};
  for (const auto &[name, reference] : exact) {
    expectWithinOneUlp<double>(*findMathFunction(name), reference);
    expectWithinOneUlp<float>(*findMathFunction(name), reference);
  }
}

TEST(Math, VectorFormsGiveTheScalarBits) {
  std::vector<double> x = uniform(20000, -1, 1),
                      scale = uniform(20000, -700, 700, 2);
  for (size_t i = 0; i < x.size(); ++i)
    x[i] *= i % 3 ? double(i % 17) : std::exp(scale[i]);
  std::string body;
  size_t forms = 0;
  for (const MathFunction &function : mathFunctions())
    for (const char *suffix : {"(", "f("})
      body += "y = " + std::string(function.name) + suffix + "input.x" +
              (function.arity == 2 ? ", 2.7" : "") + "); output.y[" +
              std::to_string(forms++) + "] = isnan(y) ? 0 : y;\n";
  ServiceProgram program = chainOf(
      {"input { double x; } output { double y[" + std::to_string(forms) +
       "]; } record { double y;\n" + body + "emit(); }"});
  Block block;
  block.add({"x", F64}, x);
  EXPECT_TRUE(run(program, block).columns ==
              run(program, block, scalarTarget()).columns);
}

} // namespace
} // namespace ds::test
