// The claims of docs/safety.md. Fields and columns end at a fence here, so a
// stray access would crash the test.
#include "abi/Image.h"
#include "test/compiler/unit/Common.h"

#include <algorithm>
#include <cfenv>
#include <fstream>

namespace ds::test {
namespace {

DS_ON_EACH_PATH(Safety);

Block numbers(const std::vector<int32_t> &values) {
  Block block{.step = 12, .rank = 3};
  return block.add({"n", I32}, values);
}

std::string perRecord(const std::string &body) {
  return "input { int n; } output { int q; }\nrecord {\n" + body +
         "\nemit(); }";
}

TEST_P(Safety, AMaskedLaneNeverFaults) {
  Outcome outcome = runText(perRecord(R"(
      const int table[2] = {5, 6};
      if (input.n) output.q = 12 / input.n;
      if (input.n == 0) ; else output.q += (int)(12L % input.n);
      if (input.n >= 0 && input.n < 2) output.q += table[input.n];
      if (input.n == 77) for (;;) ;)"),
                            numbers({0, 1, 5, -3, INT32_MIN}));
  EXPECT_EQ(outcome.fault, "");
  EXPECT_THAT(outcome.column<int32_t>("q"), ElementsAre(5, 18, 4, -4, 12));
}

TEST_P(Safety, TheLowestRecordsFirstFaultIsReported) {
  std::vector<int32_t> n(2000, 1);
  n[1005] = 0;
  n[1002] = n[1900] = -70000;
  std::string source =
      perRecord("output.q = 1 / input.n;\n"
                "int a[40]; a[input.n] = 1; a[-input.n + 2] = 1;");
  EXPECT_EQ(runText(source, numbers(n)).fault,
            "a.ds:4:14: error: index -70000 is outside 'a', which has 40 "
            "elements (rank 3, step 12, record 1002)");
  n[1001] = 0;
  EXPECT_EQ(runText(source, numbers(n)).fault,
            "a.ds:3:14: error: integer division by zero (rank 3, step 12, "
            "record 1001)");
}

TEST_P(Safety, FuelIsExact) {
  std::string source =
      perRecord("for (int i = 0; i < input.n; i++) output.q ^= i;");
  EXPECT_EQ(runText(source, numbers({1 << 20, 1 << 20})).fault, "");
  EXPECT_THAT(runText(source, numbers({5, (1 << 20) + 1})).fault,
              HasSubstr("a.ds:3:1: error: this loop ran out of fuel; it may "
                        "never end (rank 3, step 12, record 1)"));
  for (const char *endless :
       {"record { for (long i = 0; i < LONG_MAX; i++) emit(); }",
        "record { for (char c = 0; c < 200; c++) emit(); }",
        "record { for (unsigned u = 5; u >= 0; u--) emit(); }",
        "block { while (1) ; }"})
    EXPECT_THAT(runText(endless, numbers({1})).fault, HasSubstr("out of fuel"));
}

TEST_P(Safety, AFaultyServiceDoesNotHoldUpItsNeighbor) {
  Block block = numbers(counting(3000000));
  std::vector<ServiceProgram> services = {
      chainOf({"record { while (1) emit(); }"}),
      chainOf({"record { if (index >= 2999998) emit(); }"})};
  std::vector<Outcome> outcomes =
      run(*build({services, block.layout, target()}), block,
          std::vector<ParamSet>(2));
  EXPECT_THAT(outcomes[0].fault, HasSubstr("record 0"));
  EXPECT_THAT(outcomes[1].column<int32_t>("n"), ElementsAre(2999998, 2999999));
}

TEST_P(Safety, BlockBodiesCannotOverrun) {
  for (auto [source, message] :
       {std::pair{"block { for (int k = 0; k < 99; k++) emit(0); }",
                  "element_count"},
        {"block { emit(-1); }", "index -1 is outside the block"},
        {"input { int n; } block { emit(input.n[1L << 40]); }", "outside 'n'"},
        {"filter:n:{ output.n[element_count] = output.n[-5]; }", "outside 'n'"},
        {"sample:n:{ while (1) FFMarshalArrayElement(0); }", "element_count"},
        {"sample:n:{ for (i = 0; i < element_count + 1; i += 3) "
         "FFMarshalArrayElement(i + 2); }",
         "outside 'n'"}})
    for (size_t count : {0, 16})
      EXPECT_THAT(runText(source, numbers(counting(count))).fault,
                  HasSubstr(message));
}

TEST_P(Safety, TheHostsFloatingPointStateNeitherMattersNorChanges) {
  Block block = numbers({0, 3});
  ServiceProgram program = chainOf({R"(
      input { int n; } output { double y[2]; }
      record { output.y[0] = 1.0 / input.n; output.y[1] = fmod(1, input.n); emit(); })"});
  auto kernel = build({{program}, block.layout, target()});
  std::fenv_t original;
  std::fegetenv(&original);
  std::feclearexcept(FE_ALL_EXCEPT);
  std::fesetround(FE_UPWARD);
  int traps = feenableexcept(FE_DIVBYZERO | FE_INVALID) < 0 ? 0 : fegetexcept();
  errno = 0;
  Outcome outcome = run(*kernel, block, std::vector<ParamSet>(1))[0];
  std::array after = {std::fegetround(), fegetexcept(),
                      std::fetestexcept(FE_ALL_EXCEPT), errno};
  std::fesetenv(&original);
  EXPECT_THAT(after, ElementsAre(FE_UPWARD, traps, 0, 0));
  EXPECT_EQ(outcome.column<double>("y")[2], 0x1.5555555555555p-2);
}

TEST(Loader, RefusesAnyOtherImportAndLeavesNoPageWritableAndExecutable) {
  Bytes sealed = orThrow(
      compileKernel({{chainOf({"record { if (fmod(index, 3)) emit(); }"})},
                     {},
                     hostTarget()}));
  auto kernel = orThrow(Kernel::load(sealed));
  std::ifstream maps("/proc/self/maps");
  std::string all(std::istreambuf_iterator<char>(maps), {});
  EXPECT_THAT(all, testing::AllOf(HasSubstr(" r-xp "),
                                  testing::Not(HasSubstr(" rwx"))));

  Image image = orThrow(openImage(sealed));
  auto name = std::ranges::search(image.object, asBytes("ds.fmod"));
  ASSERT_FALSE(name.empty());
  std::ranges::copy(std::as_bytes(std::span("getpid")), name.begin());
  EXPECT_THAT(Kernel::load(sealImage(image)).error().message,
              HasSubstr("it calls 'getpid', which is not allowed"));
}

} // namespace
} // namespace ds::test
