#include "test/compiler/differential/ClangOracle.h"

#include <dlfcn.h>
#include <filesystem>
#include <fstream>
#include <unistd.h>

namespace ds::test {
namespace {

/// Spells out in C what the language defines and C does not.
constexpr const char *prelude = R"(
#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#define SIGNED(T) ((T)-1 < 0)
#define GREATEST(T) ((T)(~0ull >> (64 - 8 * sizeof(T) + SIGNED(T))))
#define TO(T, x) ({ long double r = (x); \
  (T)(r != r ? 0 : r >= GREATEST(T) ? GREATEST(T) \
      : r <= (T)~GREATEST(T) ? (T)~GREATEST(T) : (T)r); })
#define DIV(a, b) ({ __auto_type n = (a); __auto_type d = (b); \
  typedef __typeof__(n / d) Q; SIGNED(Q) && (Q)d == (Q)-1 ? -(Q)n : n / d; })
#define REM(a, b) ({ __auto_type n = (a); __auto_type d = (b); \
  typedef __typeof__(n / d) Q; SIGNED(Q) && (Q)d == (Q)-1 ? 0 : n % d; })
#define SHL(a, b) ({ __auto_type v = +(a); \
  (__typeof__(v))((uint64_t)v << ((b) & (8 * sizeof v - 1))); })
#define SHR(a, b) ({ __auto_type v = +(a); v >> ((b) & (8 * sizeof v - 1)); })
#define param static const
#define emit() (kept = 1)
static int kept;
)";

/// AArch64 does so unasked, and has no such option.
#ifdef __x86_64__
constexpr const char *roundEachHalf = "-fexcess-precision=16";
#else
constexpr const char *roundEachHalf = "";
#endif

/// `int PREFIXrun(const char **fields, char **outputs)` runs one record.
void writeOperator(std::ostream &c, const std::string &prefix,
                   const GeneratedOperator &op, const Layout &layout) {
  for (const auto &[side, fields] :
       {std::pair{"input", &op.inputs}, {"output", &op.outputs}}) {
    c << "#define " << side << " " << prefix << side << "\nstatic struct { ";
    for (const Field &field : *fields)
      c << describe(field) << "; ";
    c << "} " << side << ";\n";
  }
  c << "#define record static void " << prefix << "body(void)\n"
    << op.code << "int " << prefix << "run(const char **from, char **to) {\n";
  for (size_t i = 0; i < layout.size(); ++i) {
    const Field &field = layout[i].field;
    c << "for (int c = 0; c < " << field.components << "; c++) { "
      << nameOf(field.type) << " stored; memcpy(&stored, from[" << i
      << "] + c * sizeof stored, sizeof stored); input." << field.name
      << (field.components > 1 ? "[c]" : "") << " = stored; }\n";
  }
  c << "memset(&output, 0, sizeof output); kept = 0; " << prefix << "body();\n";
  for (size_t i = 0; i < op.outputs.size(); ++i)
    c << "memcpy(to[" << i << "], &output." << op.outputs[i].name << ", "
      << op.outputs[i].recordBytes() << ");\n";
  c << "return kept; }\n#undef input\n#undef output\n#undef record\n";
}

} // namespace

ClangOracle::ClangOracle(const std::string &compiler,
                         const std::vector<Case> &cases) {
  std::string stem = std::filesystem::temp_directory_path() /
                     ("ds-oracle-" + std::to_string(getpid()) + "-" +
                      std::to_string(cases.at(0).seed));
  {
    std::ofstream c(stem + ".c");
    c << prelude;
    for (const Case &test : cases)
      for (size_t service = 0; service < test.plain.size(); ++service)
        if (test.plain[service])
          writeOperator(c, test.prefix(service), *test.plain[service],
                        test.blocks[0].layout);
  }
  std::string command = "'" + compiler +
                        "' -w -shared -fPIC -fwrapv -ffp-contract=off "
                        "-fsigned-char " +
                        roundEachHalf + " -o '" + stem + ".so' '" + stem +
                        ".c' -lm";
  // NOLINTNEXTLINE(bugprone-command-processor): the command is our own.
  if (std::system(command.c_str()) != 0)
    throw std::runtime_error("this failed: " + command);
  void *handle = dlopen((stem + ".so").c_str(), RTLD_NOW);
  if (!handle)
    throw std::runtime_error(dlerror());
  library.reset(handle, dlclose);
  std::filesystem::remove(stem + ".c");
  std::filesystem::remove(stem + ".so");
}

Outcome ClangOracle::run(const Case &test, size_t service,
                         const Block &block) const {
  auto function = reinterpret_cast<int (*)(const std::byte **, std::byte **)>(
      dlsym(library.get(), (test.prefix(service) + "run").c_str()));
  Outcome outcome{test.plain[service]->outputs};
  outcome.columns.resize(outcome.fields.size());
  auto resize = [&](uint64_t records) {
    for (size_t f = 0; f < outcome.fields.size(); ++f)
      outcome.columns[f].resize(records * outcome.fields[f].recordBytes());
  };
  resize(block.count);
  for (uint64_t i = 0; i < block.count; ++i) {
    std::vector<const std::byte *> from;
    std::vector<std::byte *> to;
    for (size_t f = 0; f < block.fields.size(); ++f)
      from.push_back(block.fields[f] + i * block.layout[f].strideBytes);
    for (size_t f = 0; f < outcome.fields.size(); ++f)
      to.push_back(
          &outcome.columns[f][outcome.kept * outcome.fields[f].recordBytes()]);
    outcome.kept += function(from.data(), to.data());
  }
  resize(outcome.kept);
  return outcome;
}

} // namespace ds::test
