// Patterns, sieves and threads change how a kernel runs, and nothing that it
// gives.
#include "runtime/jit/Outputs.h"
#include "runtime/reduce/Tables.h"
#include "runtime/support/Lists.h"
#include "test/compiler/unit/Common.h"

#include <map>

namespace ds::test {
namespace {

DS_ON_EACH_PATH(Tunings);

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

TEST_P(Tunings, EveryPatternAndThreadCountKeepsTheSameRecords) {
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
    auto kernel = build({{chainOf({corner})},
                         block.layout,
                         target(),
                         {},
                         {{pattern, {{0}, {1}}}}});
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

/// Such a loop runs the most records at a time.
TEST_P(Tunings, NarrowValuesAtEveryCount) {
  const std::string narrow = R"(
    input { float a; uint8_t kind; }
    output { float root; int16_t twice; }
    record {
      output.root = cbrtf(input.a * input.a * input.a);
      output.twice = 2 * input.kind;
      if (input.a < 0.75f && input.kind % 4 != 1) emit();
    })";
  std::vector<size_t> counts = countTo(size_t{35});
  counts.push_back(recordCount);
  ParamSet none;
  for (Pattern pattern :
       {Pattern::Sparse, Pattern::Dense, Pattern::Clustered}) {
    std::shared_ptr<const Kernel> kernel;
    for (size_t count : counts) {
      std::vector<float> a, keptA;
      std::vector<uint8_t> kinds;
      std::vector<int16_t> doubled;
      for (double draw : uniform(count, 0, 1)) {
        kinds.push_back(uint8_t(a.size() * 7));
        if (a.emplace_back(float(draw)) < 0.75F && kinds.back() % 4 != 1) {
          keptA.push_back(a.back());
          doubled.push_back(int16_t(2 * kinds.back()));
        }
      }
      Block block;
      block.add({"a", F32}, a).add({"kind", U8}, kinds);
      block.threads = 2;
      if (!kernel)
        kernel = build({{chainOf({narrow})},
                        block.layout,
                        target(),
                        {},
                        {{pattern, {{0}, {1}}}}});
      Outcome outcome = run(*kernel, block, {&none, 1})[0];
      EXPECT_TRUE(outcome.column<float>("a") == keptA) << count;
      EXPECT_TRUE(outcome.column<int16_t>("twice") == doubled) << count;
      EXPECT_TRUE(std::ranges::equal(outcome.column<float>("root"), keptA,
                                     [](float root, float given) {
                                       return std::abs(root - given) < 1e-6F;
                                     }))
          << count;
    }
  }
}

TEST_P(Tunings, ThePatternIsToldFromWhatIsKept) {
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

/// Each loop does all that a sieve must spare it, for the records that pass.
const std::string rare = R"(
  input { double a, b; int kind; }
  output { double y; }
  param double least = 0.5;
  feature moments spread;
  feature histogram bins(10, 0, 2);
  record {
    output.y = exp(input.a) * input.b;
    if (output.y > least && input.kind == 3) {
      observe(spread, output.y, input.a);
      observe(bins, output.y);
      emit();
    }
  })";

Block ofKinds(int kinds, size_t run = 1) {
  std::vector<int32_t> kind(recordCount);
  std::vector<double> draws = uniform(recordCount, 0, kinds, 3);
  for (size_t i = 0; i < recordCount; ++i)
    kind[i] = int32_t(draws[i / run]);
  Block block;
  block.add({"a", F64}, uniform(recordCount, 0, 1))
      .add({"b", F64}, uniform(recordCount, 0, 1, 2))
      .add({"kind", I32}, kind);
  return block;
}

TEST_P(Tunings, TheRarestConditionBecomesTheSieveAndChangesNoBit) {
  CheckedProgram checked = orThrow(checkProgram(chainOf({rare})));
  auto runWith = [&](const Block &block, const Tuning &tuning) {
    return run(
        *build({{checked.program}, block.layout, target(), {}, {tuning}}),
        block, {&checked.params, 1})[0];
  };
  const Sieve byKind = {{2}};
  for (size_t length : {1, 2000}) {
    Block block = ofKinds(length == 1 ? 100 : 10, length);
    Outcome plain = runWith(block, {});
    EXPECT_GT(plain.kept, 500);
    EXPECT_EQ(plain.sieve, byKind);
    for (unsigned threads : {1, 3}) {
      block.threads = threads;
      Outcome sifted = runWith(block, {*plain.pattern, plain.sieve});
      EXPECT_TRUE(sifted.columns == plain.columns);
      EXPECT_TRUE(encode(sifted.features) == encode(plain.features));
      EXPECT_EQ(sifted.sieve, byKind);
    }
  }
  // A sieve that nearly all pass is given up.
  Block block;
  block.add({"a", F64}, uniform(recordCount, 0, 1))
      .add({"b", F64}, uniform(recordCount, 0, 1, 2))
      .add({"kind", I32}, std::vector<int32_t>(recordCount, 3));
  EXPECT_EQ(runWith(block, {Pattern::Sparse, byKind}).sieve, Sieve());
}

TEST_P(Tunings, ManyChecksShareTheirCodeAndStillNameTheirPlace) {
  constexpr int terms = 150;
  std::string source = "input { int k; } output { long sum; }\n"
                       "const int table[4] = {3, 5, 7, 11}; record {\n"
                       "int own[20] = {0}; own[input.k] = 2;\n";
  for (int i = 0; i < terms; ++i)
    source += "output.sum += table[(input.k + " + std::to_string(i) +
              ") % 4] / (input.k - 9 - " + std::to_string(i) +
              " % 2 * 3) + own[input.k + " + std::to_string(i % 2) + "];\n";
  source += "emit(); }";
  std::vector<int32_t> k = {0, 8, 7, 10, 11, 8, 3, 13, 8, 10, 1};
  std::vector<int64_t> sums(k.size());
  for (size_t r = 0; r < k.size(); ++r)
    for (int i = 0; i < terms; ++i)
      sums[r] +=
          std::array{3, 5, 7, 11}[(k[r] + i) % 4] / (k[r] - 9 - i % 2 * 3) +
          (i % 2 ? 0 : 2);
  EXPECT_EQ(runText(source, Block().add({"k", I32}, k)).column<int64_t>("sum"),
            sums);
  k[6] = 12;
  k[7] = 9;
  std::string fault = runText(source, Block().add({"k", I32}, k)).fault;
  EXPECT_THAT(fault, testing::StartsWith("a.ds:5:"));
  EXPECT_THAT(fault, HasSubstr("record 6)"));
}

TEST_P(Tunings, ASieveHidesNoFault) {
  Block block = ofKinds(100);
  std::vector<int32_t> divisors(recordCount, 1);
  divisors[1234] = 0;
  block.add({"d", I32}, divisors);
  std::string source = R"(
    input { int kind, d; }
    record { if (7 / input.d > 0 && input.kind == 1000) emit(); })";
  ParamSet none;
  for (const Sieve &sieve : {Sieve{{2}}, Sieve{{2}, {3}}}) {
    auto kernel = build({{chainOf({source})},
                         block.layout,
                         target(),
                         {},
                         {{Pattern::Sparse, sieve}}});
    EXPECT_THAT(run(*kernel, block, {&none, 1})[0].fault,
                HasSubstr("record 1234)"));
  }
}

TEST_P(Tunings, ThreadsAddToBinsInTheOrderOfTheRecords) {
  std::vector<double> values = uniform(recordCount, -1, 1),
                      weights = uniform(recordCount, -1, 9, 2);
  std::vector<int64_t> keys(recordCount);
  std::map<int64_t, std::pair<double, double>> expected;
  for (size_t i = 0; i < recordCount; ++i) {
    // Small keys come first, and have their rows before any is hashed.
    keys[i] = int64_t(i * 7919 % 1000) * (i < 150'000 ? 1 : -1'000'003);
    weights[i] = i % 50'000 < 100 ? 0 : weights[i];
    expected[keys[i]].first += weights[i];
    expected[keys[i]].second += values[i] * weights[i];
  }
  Block block;
  block.add({"key", I64}, keys)
      .add({"v", F64}, values)
      .add({"w", F64}, weights);
  ServiceProgram program = chainOf({});
  program.reduction = {Binning{{{"key"}}, "w", {{"v", Stat::Sum}}}};
  auto kernel = build({{program}, block.layout, target()});
  BlockInput input = block.asInput();
  for (unsigned threads : {1, 2, 5}) {
    Part part = describeOutput(*kernel, 0, input);
    orThrow(allocateColumns(part));
    ASSERT_FALSE(writeOutputs(*kernel, {.block = &input, .threads = threads},
                              {&part, 1})[0]);
    RowTable table = std::move(
        orThrow(Tables::read(program.reduction, part, 0, 0)).tables[0]);
    std::map<int64_t, std::pair<double, double>> found;
    for (size_t i = 0; i < table.size(); ++i)
      found[table.key(i)] = {realIn(table.row(i)[0]),
                             realIn(table.row(i)[table.rowWords() - 1])};
    EXPECT_TRUE(found == expected) << threads << " threads";
  }
}

TEST_P(Tunings, WeightedBinsAreSummedInTheDocumentedOrder) {
  std::vector<double> a = uniform(recordCount, 0, 1);
  double expected = 0;
  for (size_t first = 0; first < recordCount; first += 65'536) {
    std::array<double, 8> partial{};
    for (size_t i = first; i < std::min(first + 65'536, recordCount); ++i)
      partial[i % 8] += a[i];
    expected += std::accumulate(partial.begin(), partial.end(), 0.0);
  }
  Block block;
  block.add({"a", F64}, a).threads = 3;
  Outcome outcome = runText(R"(
    input { double a; } feature histogram all(1, 0, 1);
    record { observe(all, input.a, input.a); })",
                            block);
  EXPECT_THAT(outcome.features.at(0).elements.at(0).weights,
              ElementsAre(expected));
}

TEST_P(Tunings, ThreadsLeaveEveryFeatureAsOneDoes) {
  for (std::string weight : {"", ", input.a"}) {
    std::string source = R"(
      input { double a; }
      feature moments all, by_half[2];
      feature quantiles sketch, weighted;
      feature histogram bins(10, 0, 1);
      record {
        observe(all, input.a, 0.3);
        observe(by_half[input.a > 0], input.a);
        observe(sketch, input.a);
        observe(weighted, input.a, input.a + 1);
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

TEST_P(Tunings, ThreadsCountTheRecordsThatReachAnOperator) {
  Block block;
  block.add({"id", I32}, counting(2 * recordCount)).threads = 3;
  Outcome outcome =
      run(chainOf({"input { int id; } record { if (input.id % 2) emit(); }",
                   "record { if (index == 150000) emit(); }"}),
          block, target());
  EXPECT_THAT(outcome.column<int32_t>("id"), ElementsAre(300'001));
}

TEST_P(Tunings, ThreadsReportTheLowestFaultAndSpareOtherServices) {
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
