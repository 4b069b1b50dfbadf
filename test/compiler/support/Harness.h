// Compiles services and runs them on blocks held in memory.
#pragma once

#include "compiler/Compiler.h"
#include "runtime/jit/Kernel.h"

#include <cstring>

namespace ds::test {

/// Memory that ends at a page which may not be touched, so that any overrun
/// crashes the test.
class FencedBytes {
public:
  explicit FencedBytes(size_t sizeBytes);
  std::byte *data() const { return first; }

private:
  std::shared_ptr<void> mapping;
  std::byte *first = nullptr;
};

struct Block {
  Layout layout;
  std::vector<FencedBytes> memory;
  std::vector<const std::byte *> fields;
  uint64_t count = 0;
  std::vector<Attribute> attributes;
  int64_t step = 0;
  int32_t rank = 0;
  unsigned threads = 1;

  /// Spreads packed records `gapBytes` apart. Sets `count`.
  Block &add(const Field &field, ByteSpan packed, uint64_t gapBytes = 0);

  template <class T>
  Block &add(const Field &field, const std::vector<T> &values,
             uint64_t gapBytes = 0) {
    return add(field, ByteSpan(std::as_bytes(std::span(values))), gapBytes);
  }

  BlockInput asInput() const;
  KernelInput placed(const BlockInput &input) const {
    return {.step = step, .rank = rank, .block = &input, .threads = threads};
  }
};

struct Outcome {
  std::vector<Field> fields;
  std::vector<Bytes> columns;
  uint64_t kept = 0;
  FeatureSet features;
  std::string fault;
  std::optional<Pattern> pattern;
  Sieve sieve;

  template <class T>
  std::vector<T> column(std::string_view name) const {
    size_t index = 0;
    while (fields.at(index).name != name)
      ++index;
    std::vector<T> values(columns.at(index).size() / sizeof(T));
    if (!values.empty())
      std::memcpy(values.data(), columns[index].data(), columns[index].size());
    return values;
  }
};

/// The operators are named "a", "b", ..., in files "a.ds", "b.ds", ...
ServiceProgram chainOf(const std::vector<std::string> &sources);

Target scalarTarget();

/// An emulator is too slow to compile. So scripts/emulate-avx512 first runs the
/// tests here, and has every image stored in the folder $DS_STORED_KERNELS,
/// with those for this processor made for AVX-512. The emulator then finds
/// them.
Bytes compile(const KernelRequest &request);

/// These throw on any failure but a fault, and check every checksum.
std::shared_ptr<const Kernel> build(const KernelRequest &request);
std::vector<Outcome> run(const Kernel &kernel, const Block &block,
                         std::span<const ParamSet> params);
std::vector<Outcome> run(const Kernel &kernel, const KernelInput &input,
                         std::span<const ParamSet> params);
/// With the params as the sources initialize them.
Outcome run(const ServiceProgram &program, const Block &block,
            const Target &target = hostTarget());

template <class T>
T orThrow(Expected<T> result) {
  if (!result)
    throw std::runtime_error(result.error().message);
  return std::move(*result);
}

} // namespace ds::test
