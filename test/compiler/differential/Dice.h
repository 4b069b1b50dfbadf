// Seeded choices that are the same with any compiler and library.
#pragma once

#include <cstdint>
#include <random>
#include <vector>

namespace ds::test {

class Dice {
public:
  explicit Dice(uint64_t seed) : engine(seed) {}

  uint64_t bits() { return engine(); }
  /// From 0 to `count` - 1.
  uint32_t below(uint64_t count) { return engine() % count; }
  bool percent(unsigned chance) { return below(100) < chance; }

  template <class T>
  T among(const std::vector<T> &choices) {
    return choices[below(choices.size())];
  }
  const char *among(std::initializer_list<const char *> choices) {
    return choices.begin()[below(choices.size())];
  }

private:
  std::mt19937_64 engine;
};

} // namespace ds::test
