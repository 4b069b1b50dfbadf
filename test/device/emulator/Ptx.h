// PTX, as far as our compiler writes it. Anything else is refused, as is
// arithmetic that NVIDIA's assembler would be free to round otherwise.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

namespace ds::ptx {

struct Type {
  char kind = 0; ///< 'b', 'u', 's', 'f', or 'p' for a predicate.
  uint8_t bits = 0;
};

enum class Opcode : uint8_t {
  Mov,
  Ld,
  St,
  Atom,
  Cvt,
  Cvta,
  Setp,
  Selp,
  Bra,
  Ret,
  Bar,
  Vote,
  Add,
  Sub,
  Mul,
  Mad,
  Div,
  Rem,
  Min,
  Max,
  Neg,
  Abs,
  And,
  Or,
  Xor,
  Not,
  Shl,
  Shr,
  Shf,
  Popc,
  Clz,
  Bfe,
  Bfi,
  Prmt,
  Fma,
  Sqrt,
  Rcp,
  Copysign,
  Exit ///< The compiler writes it only where no thread may come.
};

enum class Space : uint8_t { Generic, Global, Shared, Local, Param };

enum class Mode : uint8_t {
  None,
  Lo,
  Hi,
  Wide,
  Left,
  Right,
  ToSpace,
  Nearest,
  NearestInteger,
  Truncate,
  Floor,
  Ceiling,
  Add,
  Or,
  Max,
  Cas
};

/// A comparison is the set of outcomes for which it holds.
enum Outcome : uint8_t { Less = 1, Equal = 2, Greater = 4, Unordered = 8 };

/// The first registers of every kernel.
enum Special : uint8_t { Zero, Thread, Block, Lane, SpecialCount };

/// A register plus a constant.
struct Operand {
  uint32_t reg = Zero;
  uint64_t constant = 0;
};

struct Instruction {
  Opcode opcode = Opcode::Ret;
  Type type, from; ///< `from` is that of a conversion's source.
  Space space = Space::Generic;
  Mode mode = Mode::None;
  uint8_t outcomes = 0;
  uint32_t guard = Zero;
  bool runsIf = false;
  /// A list in braces has been spread out, and has so many of them.
  uint8_t listed = 1;
  bool listIsFirst = false;
  std::vector<Operand> operands;
  std::string text;
};

struct Kernel {
  std::vector<Instruction> code;
  uint32_t registers = SpecialCount, parameters = 0;
  uint64_t localBytes = 0, sharedBytes = 0, mostThreads = 1024;
};

struct Module {
  unsigned target = 0; ///< 90 for sm_90.
  std::map<std::string, Kernel> kernels;
};

/// Gives a variable's first value a place on the device.
using Placer = std::function<uint64_t(std::span<const std::byte>)>;

/// Throws what it does not understand.
Module parse(const std::string &text, const Placer &place);

} // namespace ds::ptx
