// differential FIRST-SEED PROGRAMS [CLANG]
//
// Runs random programs in the interpreter, as scalar code, as this processor's
// own code and, where they are plain C, through clang. Some also end in a
// binning. Prints each difference. To find the seed of a crash, set
// DS_TRACE_SEEDS.
#include "test/compiler/differential/Binnings.h"
#include "test/compiler/differential/ClangOracle.h"
#include "test/compiler/differential/Compare.h"

#include <iostream>

namespace ds::test {
namespace {

constexpr size_t casesPerLibrary = 100;
constexpr uint64_t foreignPeriod = 2, binningPeriod = 3;

struct Totals {
  uint64_t programs = 0, inC = 0, runs = 0, faults = 0, kept = 0, binned = 0,
           differences = 0;
};

void check(const Case &test, const ClangOracle *clang, Totals &totals) {
  const Layout &layout = test.blocks[0].layout;
  std::vector<BoundService> bound;
  std::vector<ParamSet> params;
  for (const ServiceProgram &service : test.services) {
    bound.push_back(orThrow(bindService(service, layout)));
    params.push_back(bound.back().initialParams());
  }
  auto scalar = build({test.services, layout, scalarTarget()});
  auto vector = build({test.services, layout, hostTarget(),
                       test.foldsParams ? params : std::vector<ParamSet>(),
                       test.tunings});

  // This processor may not run these, but they must at least compile.
  if (test.seed % foreignPeriod == 0)
    for (const Target &foreign : {Target{"x86_64-linux-gnu", "skylake-avx512"},
                                  Target{"aarch64-linux-gnu", "generic"}})
      compile({test.services, layout, foreign, {}, test.tunings});

  std::optional<RandomBinning> binning;
  std::vector<std::shared_ptr<const Kernel>> binners;
  if (test.seed % binningPeriod == 0 && !bound[0].stored.empty()) {
    binning.emplace(test.seed, test.services[0], bound[0].stored);
    for (const Target &target : {scalarTarget(), hostTarget()})
      binners.push_back(
          build({{binning->program}, layout, target, {}, {test.tunings[0]}}));
  }

  for (const Block &block : test.blocks) {
    std::vector<Outcome> ofScalar = run(*scalar, block, params);
    std::vector<Outcome> ofVector = run(*vector, block, params);
    for (size_t s = 0; s < bound.size(); ++s) {
      Interpreted expected = interpret(bound[s], params[s], block);
      auto report = [&](const char *who, const std::string &difference) {
        if (difference.empty())
          return;
        std::cout << "seed " << test.seed << ", service " << s << ", "
                  << block.count << " records, " << who << ": " << difference
                  << "\n";
        for (const OperatorSource &op : test.services[s].operators)
          std::cout << op.file.text << std::flush;
        ++totals.differences;
      };
      report("scalar", compare(expected, ofScalar[s]));
      report("vector", compare(expected, ofVector[s]));
      if (clang && test.plain[s])
        report("against C",
               compareColumns(clang->run(test, s, block), ofVector[s]));
      if (binning && s == 0 && !expected.fault) {
        BlockInput input = block.asInput();
        for (const auto &kernel : binners)
          report("binned",
                 binning->compare(*kernel, block.placed(input), params[s],
                                  expected, areSummedInOrder));
        totals.binned += expected.kept;
      }
      ++totals.runs;
      totals.faults += expected.fault ? 1 : 0;
      totals.kept += expected.kept;
    }
  }
}

int compareAll(uint64_t seed, uint64_t programs, const char *compiler) {
  Totals totals;
  while (totals.programs < programs) {
    std::vector<Case> cases;
    while (cases.size() < casesPerLibrary && totals.programs < programs) {
      cases.push_back(generateCase(seed++));
      for (const auto &plain : cases.back().plain) {
        ++totals.programs;
        totals.inC += plain && compiler ? 1 : 0;
      }
    }
    std::optional<ClangOracle> clang;
    if (compiler)
      clang.emplace(compiler, cases);
    for (const Case &test : cases) {
      if (std::getenv("DS_TRACE_SEEDS"))
        std::cerr << "seed " << test.seed << "\n";
      check(test, clang ? &*clang : nullptr, totals);
    }
  }
  std::cout << totals.programs << " programs (" << totals.inC << " also as C), "
            << totals.runs << " runs, " << totals.faults << " faults, "
            << totals.kept << " records kept, " << totals.binned
            << " binned: " << totals.differences << " differences\n";
  return totals.differences == 0 ? 0 : 1;
}

} // namespace
} // namespace ds::test

int main(int argc, char **argv) {
  if (argc < 3) {
    std::cerr << "usage: differential FIRST-SEED PROGRAMS [CLANG]\n";
    return 2;
  }
  try {
    return ds::test::compareAll(std::stoull(argv[1]), std::stoull(argv[2]),
                                argv[3]);
  } catch (const std::exception &error) {
    std::cerr << error.what() << "\n";
    return 1;
  }
}
