#include "test/fuzz/Samples.h"

namespace ds::fuzz {
namespace {

FeatureSet sampleFeatures() {
  Moments moments{3, 6, 1, 3, 2, 0, 2};
  return {{.op = "box",
           .name = "speeds",
           .kind = FeatureKind::Quantiles,
           .elements = {{1, moments, {sketchKey(1), sketchKey(3)}, {2, 1}}}},
          {.op = "box",
           .name = "core",
           .kind = FeatureKind::Histogram,
           .shape = {2},
           .bins = 4,
           .hi = 1,
           .elements = {{0, {}, {0, 2, 5}, {1, 1, 1}}, {}}}};
}

} // namespace

Service sampleService() {
  OperatorSource box{"box", {"box.ds", "record {}"}, "", {{"a.h", "int"}}};
  OperatorSource tag{"tag", {"std:tag", "record {}"}};
  return {.key = {"box", 1},
          .input = "atoms",
          .program = {.name = "box",
                      .operators = {box, tag},
                      .bindings = {{"box.x", {"px"}}},
                      .keep = {{"x"}}},
          .assignments = {{"lo", {2}, {0.5, int64_t{1}}}},
          .params = {{"box", "lo", ScalarType::F64, {2}, Bytes(16)},
                     {"box",
                      "past",
                      ScalarType::F64,
                      {1, 1},
                      Bytes(8),
                      false,
                      Recalled{"speeds", "mean"}},
                     {"tag", "on", ScalarType::U8, {}, Bytes(1), true}},
          .specializes = true,
          .place = Placement::Split,
          .lag = 1,
          .sync = false,
          .splitAfter = "box",
          .selection = {.ranks = {{{0, 5}}}, .history = 2},
          .facts = {{{"x"}, true}, {}}};
}

Block sampleBlock(int32_t rank, uint64_t ordinal) {
  Part raw{StepSchema::ofRecords(
      {{"x", ScalarType::F64, 3}, {"id", ScalarType::I32}}, 3)};
  Domain grid{
      {4, 3},
      {{{2 * rank, 1, 1, 1}, {0, 3}}, {{2 * rank + 1, 1}, {1, 2, 0, 1}}}};
  raw.add({"heat", ScalarType::F32}, grid);
  raw.add({"bonds", ScalarType::U8, 2}, Domain::ofLength(5));
  raw.checksums.resize(raw.fields.size());

  Service service = sampleService();
  Part output{.service = service.key,
              .params = service.params,
              .features = sampleFeatures(),
              .pattern = Pattern::Dense,
              .gridsRead = {{"heat", grid}}};
  output.add(raw.fields[0], Domain::ofLength(2, ""));
  output.add({"plane", ScalarType::F16}, grid.after({{0, 1, 4}, {0, 2, 2}}));
  output.checksums.resize(output.fields.size());
  return {.stream = "atoms",
          .step = int64_t(10 * ordinal),
          .ordinal = ordinal,
          .rank = rank,
          .ranks = 2,
          .writer = uint64_t(rank),
          .seen = 3,
          .attributes = {{"time", ScalarType::F64, Bytes(8)},
                         {"units", ScalarType::Char, copyBytes("lj", 2)}},
          .parts = {raw, output}};
}

note::Change sampleChange() {
  Service service = sampleService();
  ++service.key.version;
  return {.planned = PlannedService::of(service, 1),
          .added = service,
          .assigned = {service.params[0]},
          .wokenFrom = 0};
}

bool fillColumns(Block &block) {
  constexpr uint64_t maxBytes = 1 << 12;
  for (Part &part : block.parts) {
    auto columns = std::make_shared<std::vector<Bytes>>();
    part.memory = columns;
    for (size_t i = 0; i < part.fields.size(); ++i) {
      if (part.columnBytes(i) > maxBytes)
        return false;
      part.columns.push_back(
          columns->emplace_back(part.columnBytes(i), std::byte(i)).data());
    }
    part.computeChecksums();
  }
  return true;
}

} // namespace ds::fuzz
