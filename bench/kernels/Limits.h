// What the memory system allows, on arrays that are as large as a case's input.
#pragma once

#include <cstddef>
#include <vector>

namespace ds::bench {

class Limits {
public:
  explicit Limits(size_t sizeBytes);

  /// Two ways to copy it all in one piece.
  void copyWithLibrary();
  void copyStreaming() { readAndStream(sizeBytes, sizeBytes); }
  /// Only reads so much, and meanwhile writes so much past the cache.
  void readAndStream(size_t readBytes, size_t writtenBytes);

private:
  static constexpr size_t lineBytes = 64;
  struct alignas(lineBytes) Line {
    char bytes[lineBytes] = {1};
  };

  size_t sizeBytes;
  std::vector<Line> from, to;
};

} // namespace ds::bench
