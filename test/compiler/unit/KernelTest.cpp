// Kernels against plain loops, over layouts, lengths and chains.
#include "abi/Image.h"
#include "runtime/model/Marshal.h"
#include "test/compiler/unit/Common.h"

namespace ds::test {
namespace {

DS_ON_EACH_PATH(Kernels);

const std::string box = R"(
  input { double x[3]; }
  param double lo[3] = {0.1, 0.2, 0.3}, hi[3] = {0.9, 0.8, 0.7};
  record {
    for (int d = 0; d < 3; d++)
      if (!(lo[d] <= input.x[d] && input.x[d] < hi[d])) return;
    emit();
  })";

std::vector<int32_t> insideBox(const std::vector<double> &x) {
  std::vector<int32_t> ids;
  for (size_t i = 0; i < x.size(); i += 3)
    if (x[i] >= 0.1 && x[i] < 0.9 && x[i + 1] >= 0.2 && x[i + 1] < 0.8 &&
        x[i + 2] >= 0.3 && x[i + 2] < 0.7)
      ids.push_back(int32_t(i / 3));
  return ids;
}

TEST_P(Kernels, FilterAtEveryLengthAndStride) {
  ParamSet params = orThrow(checkProgram(chainOf({box}))).params;
  for (uint64_t gap : {0, 1, 8, 1000}) {
    std::shared_ptr<const Kernel> kernel;
    for (size_t count : {0, 1, 7, 8, 9, 63, 64, 65, 511, 513, 70001}) {
      std::vector<double> x = uniform(3 * count, 0, 1), expected;
      Block block;
      block.add({"id", I32}, counting(count), gap).add({"x", F64, 3}, x, gap);
      if (!kernel)
        kernel = build({{chainOf({box})}, block.layout, target()});
      Outcome outcome = run(*kernel, block, {&params, 1})[0];
      for (int32_t id : insideBox(x))
        expected.insert(expected.end(), &x[3 * id], &x[3 * id] + 3);
      EXPECT_EQ(outcome.column<int32_t>("id"), insideBox(x));
      EXPECT_EQ(outcome.column<double>("x"), expected);
    }
  }
}

TEST_P(Kernels, BindComponentsToColumnsAndWiden) {
  std::vector<double> x = uniform(3000, 0, 1), py, pz;
  std::vector<float> px;
  for (size_t i = 0; i < x.size(); i += 3) {
    x[i] = px.emplace_back(float(x[i]));
    py.push_back(x[i + 1]);
    pz.push_back(x[i + 2]);
  }
  Block block;
  block.add({"pz", F64}, pz).add({"px", F32}, px).add({"py", F64}, py);
  block.add({"id", I32}, counting(1000));
  ServiceProgram program = chainOf({box});
  program.bindings = {{"a.x", {"px", "py", "pz"}}};
  program.keep = {{"id", "px"}};
  Outcome outcome = run(program, block, target());
  EXPECT_THAT(outcome.fields, ElementsAre(Field{"px", F32}, Field{"id", I32}));
  EXPECT_EQ(outcome.column<int32_t>("id"), insideBox(x));
}

TEST_P(Kernels, LaterOperatorsSeeOutputsAndTheirOwnIndex) {
  Block block;
  block.add({"id", I32}, counting(20));
  Outcome outcome = run(chainOf({R"(
      input { int id; } output { short id; double half[2]; }
      record {
        if (input.id % 3 == 0) emit();
        output.id = (short)-input.id;
        output.half[1] = input.id / 2.0;
      })",
                                 R"(
      input { long id; double half[2]; } output { double sum; }
      record { output.sum = input.id + input.half[1]; if (index % 2) emit(); })"}),
                        block, target());
  EXPECT_THAT(outcome.column<int16_t>("id"), ElementsAre(-3, -9, -15));
  EXPECT_THAT(outcome.column<double>("half"),
              ElementsAre(0, 1.5, 0, 4.5, 0, 7.5));
  EXPECT_THAT(outcome.column<double>("sum"), ElementsAre(-1.5, -4.5, -7.5));
}

TEST_P(Kernels, AnEmptyChainOnlyKeeps) {
  Block block;
  block.add({"x", F64}, uniform(100000, 0, 1))
      .add({"id", I32}, counting(100000), 3);
  ServiceProgram program = chainOf({});
  program.keep = {{"id"}};
  Outcome outcome = run(program, block, target());
  EXPECT_EQ(outcome.fields.size(), 1U);
  EXPECT_EQ(outcome.column<int32_t>("id"), counting(100000));
}

TEST_P(Kernels, FoldedParamsAreTheOnlyOnesAccepted) {
  std::vector<double> x = uniform(300, 0, 1);
  Block block;
  block.add({"x", F64, 3}, x).add({"id", I32}, counting(100));
  ParamSet params = orThrow(checkProgram(chainOf({box}))).params,
           other = params;
  ASSERT_TRUE(assign(other, {"hi", {3}, {0.0, 0.0, 0.0}}));

  auto folded = build({{chainOf({box})}, block.layout, target(), {params}});
  EXPECT_TRUE(folded->accepts(0, params));
  EXPECT_FALSE(folded->accepts(0, other));
  EXPECT_EQ(run(*folded, block, {&params, 1})[0].column<int32_t>("id"),
            insideBox(x));
  auto general = build({{chainOf({box})}, block.layout, target()});
  EXPECT_TRUE(general->accepts(0, other));
  EXPECT_EQ(run(*general, block, {&other, 1})[0].kept, 0U);
}

TEST_P(Kernels, AttributesAreWidenedAndNeededOnlyWithRecords) {
  std::string source = "input { int id; attr double limit; }\n"
                       "record { if (input.id < input.limit) emit(); }";
  Block block, empty;
  block.add({"id", I32}, counting(5));
  empty.add({"id", I32}, counting(0));
  EXPECT_EQ(runText(source, empty).fault, "");
  EXPECT_EQ(
      runText(source, block).fault,
      "a.ds:1:29: error: the step has no attribute 'limit' (rank 0, step 0)");
  int16_t limit = 2;
  block.attributes = {{"limit", I16, copyBytes(&limit, sizeof(limit))}};
  EXPECT_THAT(runText(source, block).column<int32_t>("id"), ElementsAre(0, 1));
  block.attributes = {{"limit", I64, Bytes(8)}};
  EXPECT_THAT(runText(source, block).fault,
              HasSubstr("'int64_t limit' cannot be read"));
}

TEST(Binding, ErrorsNameThePlaceAndTheFields) {
  auto problem = [](const ServiceProgram &program, const Field &field) {
    auto image =
        compileKernel({{program}, packedLayout({field}), hostTarget()});
    return image ? "" : image.error().message;
  };
  ServiceProgram program = chainOf({box});
  EXPECT_THAT(problem(program, {"y", F64, 3}),
              HasSubstr("a.ds:2:18: error: there is no field 'x' (the fields "
                        "are double y[3])"));
  EXPECT_THAT(problem(program, {"x", I64, 3}),
              HasSubstr("double does not hold every int64_t"));
  EXPECT_THAT(problem(program, {"x", F64, 2}),
              HasSubstr("2 components, not 3"));
  program.keep = {{"z"}};
  program.keepOrigin = "ds.toml:4:1";
  EXPECT_THAT(problem(program, {"x", F64, 3}),
              HasSubstr("ds.toml:4:1: error: cannot keep 'z'"));
  program.bindings = {{"x", {"pos"}, "ds.toml:5:1"}};
  EXPECT_THAT(problem(program, {"x", F64, 3}),
              HasSubstr("ds.toml:5:1: error: there is no field 'pos'"));
  program.bindings = {{"v", {"x"}, "ds.toml:5:1"}};
  EXPECT_THAT(checkProgram(program).error().message,
              HasSubstr("ds.toml:5:1: error: no operator has an input 'v'"));
}

TEST(Images, DamageIsRefused) {
  Bytes image = orThrow(compileKernel({{chainOf({})}, {}, hostTarget()}));
  EXPECT_TRUE(Kernel::load(image));
  EXPECT_FALSE(Specializer::load(image));
  EXPECT_FALSE(Kernel::load(ByteSpan(image).first(image.size() / 2)));
  image[image.size() / 2] ^= std::byte{1};
  EXPECT_THAT(Kernel::load(image).error().message, HasSubstr("damaged"));
}

TEST(Marshal, ChecksumsAreTheLibrarysAtEveryLengthAndSplit) {
  std::vector<double> noise = uniform(400, 0, 1);
  FencedBytes column(3200);
  for (size_t size = 0; size <= 3200; ++size) {
    ByteSpan bytes = std::as_bytes(std::span(noise)).first(size);
    for (size_t piece : {7, 64, 1000}) {
      ColumnWriter writer(column.data());
      for (size_t at = 0; at < size; at += piece)
        writer.append(bytes.subspan(at, std::min(piece, size - at)));
      ASSERT_EQ(writer.finish(), checksum(bytes)) << size << " by " << piece;
    }
  }
}

TEST(Marshal, PacksAnyStride) {
  for (uint32_t components : {1, 2, 3, 5, 6, 40}) {
    for (uint64_t gap : {0, 5}) {
      std::vector<int32_t> values = counting(components * 70001);
      Block block;
      block.add({"x", I32, components}, values, gap);
      ByteSpan expected = std::as_bytes(std::span(values));
      FencedBytes column(alignUp(expected.size(), columnAlignment));
      EXPECT_EQ(packColumn(block.layout[0], block.fields[0], block.count,
                           column.data()),
                checksum(expected));
      EXPECT_EQ(std::memcmp(column.data(), expected.data(), expected.size()),
                0);
    }
  }
  // The value that xxHash publishes for no bytes.
  EXPECT_EQ(checksum({}), 0x2D06800538D394C2U);
}

} // namespace
} // namespace ds::test
