#include "test/compiler/differential/Cases.h"

#include "compiler/frontend/Binder.h"

#include <cmath>

namespace ds::test {
namespace {

Number randomNumber(Dice &dice, ScalarType type) {
  int64_t small = int64_t(dice.below(13)) - 4;
  if (!isFloat(type)) {
    uint64_t sign = uint64_t(1) << (8 * sizeOf(type) - 1);
    if (dice.percent(65))
      return {small};
    return {int64_t(
        dice.among<uint64_t>({sign, sign - 1, ~uint64_t(0), dice.bits()}))};
  }
  if (dice.percent(75))
    return {0, double(small) +
                   dice.among<double>({0, 0.5, 1e-6 * dice.below(1000000)})};
  double magnitude = dice.among<double>(
      {0, NAN, INFINITY, 5e-324, 1e-45, 6e-8, 65519, 0x1p31, 0x1p63, 0x1p64,
       3.4e38, 1.7e308, std::exp2(dice.below(4000) / 25.0 - 80)});
  return {0, dice.percent(50) ? magnitude : -magnitude};
}

Block randomBlock(Dice &dice, const Layout &layout, uint64_t count) {
  Block block;
  for (const auto &[field, strideBytes, space, decoding, gpu] : layout) {
    Bytes packed(count * field.recordBytes());
    for (size_t at = 0; at < packed.size(); at += sizeOf(field.type))
      storeNumber(randomNumber(dice, field.type), field.type, &packed[at]);
    block.add(field, ByteSpan(packed), strideBytes - field.recordBytes());
  }
  float time = 2.5F;
  block.attributes = {
      {"time", ScalarType::F32, copyBytes(&time, sizeof(time))}};
  block.step = dice.below(1000);
  block.rank = int32_t(dice.below(4));
  return block;
}

void addService(Dice &dice, const Layout &layout, bool forGpu, Case &test) {
  bool isPlain = dice.percent(40);
  size_t length = !isPlain && dice.percent(forGpu ? 40 : 15) ? 2 : 1;
  std::vector<std::string> sources;
  GeneratedOperator op;
  while (sources.size() < length) {
    op = generateOperator(
        dice, orThrow(bindService(chainOf(sources), layout)).stored, isPlain,
        test.prefix(test.services.size()) + (sources.empty() ? "" : "b"),
        forGpu);
    sources.push_back(op.source());
  }
  test.services.push_back(chainOf(sources));
  test.plain.push_back(isPlain ? std::optional(op) : std::nullopt);
  if (!isPlain && !op.isFlat && dice.percent(20))
    test.services.back().keep = {{op.outputs[0].name}};
}

} // namespace

std::string Case::prefix(size_t service) const {
  return "c" + std::to_string(seed) + "s" + std::to_string(service);
}

Case generateCase(uint64_t seed, bool forGpu) {
  Dice dice(seed);
  Layout layout;
  for (unsigned i = 1 + dice.below(3); i > 0; --i) {
    Field field{std::string(1, char('w' + i)), randomType(dice),
                dice.among<uint32_t>({1, 1, 1, 2, 3, 5})};
    auto gap = dice.among<uint64_t>({0, 0, 0, 0, 1, 8, 300});
    layout.push_back(
        {field, field.recordBytes() + gap * (forGpu ? sizeOf(field.type) : 1)});
  }
  Case test{seed};
  for (unsigned i = 1 + dice.below(4); i > 0; --i)
    addService(dice, layout, forGpu, test);
  // Any 101 consecutive seeds cover every length from 0 to 100.
  for (uint64_t count :
       {seed % 101, uint64_t(dice.below(10)),
        uint64_t(dice.below(dice.percent(3) ? (forGpu ? 5000 : 1500) : 101))})
    test.blocks.push_back(randomBlock(dice, layout, count));
  test.foldsParams = dice.percent(30);
  test.tunings.assign(test.services.size(), {Pattern(seed % 3)});
  if (dice.percent(20))
    test.tunings[0].pattern = Pattern(dice.below(3));
  // Any sieve must do, whether or not the driver would choose it.
  Sieve sieve(dice.below(3));
  for (FieldSet &fields : sieve)
    for (uint32_t field = 0; field < layout.size(); ++field)
      if (dice.percent(60))
        fields.push_back(field);
  for (Tuning &tuning : test.tunings)
    tuning.sieve = sieve;
  return test;
}

} // namespace ds::test
