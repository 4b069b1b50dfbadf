#include "test/device/emulator/Threads.h"

#include "test/device/emulator/Arithmetic.h"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <random>

namespace ds::ptx {
namespace {

constexpr uint64_t warpThreads = 32, windowBytes = uint64_t{1} << 32;
constexpr std::byte unwritten{0xCD};

/// Where a space lies among generic addresses.
constexpr uint64_t windowOf(Space space) {
  return space <= Space::Global ? 0 : (uint64_t(space) + 0xFF00) << 48;
}

class BlockOfThreads {
public:
  BlockOfThreads(const Kernel &kernel, uint64_t count,
                 std::span<const uint64_t> arguments,
                 const Translator &translate)
      : kernel(kernel), translate(translate),
        parameters(std::as_bytes(arguments).begin(),
                   std::as_bytes(arguments).end()),
        threads(count) {
    // Too large to allocate for each launch.
    static std::vector<uint64_t> registers;
    registers.resize(std::max(registers.size(), count * kernel.registers));
    for (uint64_t i = 0; i < count; ++i)
      threads[i].registers = &registers[i * kernel.registers];
  }

  void run(uint64_t block, std::minstd_rand &random) {
    shared.assign(kernel.sharedBytes, unwritten);
    for (uint64_t i = 0; ThreadState &thread : threads) {
      thread = {thread.registers, std::vector(kernel.localBytes, unwritten)};
      std::ranges::copy(std::array{uint64_t{0}, i, block, i % warpThreads},
                        thread.registers);
      ++i;
      ready.push_back(&thread);
    }
    do {
      while (!ready.empty()) {
        std::swap(ready[random() % ready.size()], ready.back());
        if (advance(*ready.back(), 1 + random() % 256))
          ready.pop_back();
      }
    } while (settleVotes() || passBarrier());
  }

private:
  struct ThreadState {
    uint64_t *registers = nullptr;
    std::vector<std::byte> local;
    size_t next = 0;
  };

  static uint64_t valueOf(const ThreadState &thread, const Instruction &op,
                          size_t i) {
    return i < op.operands.size()
               ? thread.registers[op.operands[i].reg] + op.operands[i].constant
               : 0;
  }

  /// Returns whether it has stopped, at an instruction that it has not run.
  bool advance(ThreadState &thread, uint64_t steps) {
    for (; steps > 0; --steps) {
      const Instruction &op = kernel.code[thread.next];
      if (bool(thread.registers[op.guard] & 1) != op.runsIf) {
        ++thread.next;
      } else if (op.opcode == Opcode::Bra) {
        thread.next = op.operands[0].constant;
      } else if (op.opcode >= Opcode::Ret && op.opcode <= Opcode::Vote) {
        return true;
      } else {
        execute(thread, op);
        ++thread.next;
      }
    }
    return false;
  }

  void execute(ThreadState &thread, const Instruction &op) {
    auto value = [&](size_t i) { return valueOf(thread, op, i); };
    auto result = [&](size_t i) -> uint64_t & {
      return thread.registers[op.operands[i].reg];
    };
    size_t size = op.type.bits / 8;
    switch (op.opcode) {
    case Opcode::Exit:
      throw std::runtime_error("a thread has reached what is unreachable");
    case Opcode::Mov:
      return move(thread, op);
    case Opcode::Cvta:
      result(0) =
          value(1) + (op.mode == Mode::ToSpace ? -1 : 1) * windowOf(op.space);
      return;
    case Opcode::Ld: {
      const std::byte *from = find(thread, op, value(op.listed));
      for (size_t i = 0; i < op.listed; ++i)
        result(i) = read(from + i * size, op.type);
      return;
    }
    case Opcode::St: {
      std::byte *to = find(thread, op, value(0));
      for (size_t i = 0; i < op.listed; ++i)
        write(to + i * size, value(1 + i), op.type);
      return;
    }
    case Opcode::Atom: {
      std::byte *place = find(thread, op, value(1));
      uint64_t old = read(place, op.type);
      write(place, update(op, old, extend(value(2), op.type), value(3)),
            op.type);
      result(0) = old;
      return;
    }
    default:
      result(0) = compute(op, value(1), value(2), value(3), value(4));
    }
  }

  static void move(ThreadState &thread, const Instruction &op) {
    Type part{'b', uint8_t(op.type.bits / op.listed)};
    uint64_t whole = op.listIsFirst ? valueOf(thread, op, op.listed) : 0;
    for (size_t i = 0; i < op.listed; ++i)
      if (op.listIsFirst)
        thread.registers[op.operands[i].reg] =
            extend(whole >> i * part.bits, part);
      else
        whole |= extend(valueOf(thread, op, 1 + i), part) << i * part.bits;
    if (!op.listIsFirst)
      thread.registers[op.operands[0].reg] = whole;
  }

  static uint64_t read(const std::byte *from, Type type) {
    uint64_t value = 0;
    std::memcpy(&value, from, type.bits / 8);
    return extend(value, type);
  }

  static void write(std::byte *to, uint64_t value, Type type) {
    std::memcpy(to, &value, type.bits / 8);
  }

  static uint64_t update(const Instruction &op, uint64_t old, uint64_t a,
                         uint64_t b) {
    if (op.mode == Mode::Max)
      return op.type.kind == 's' ? std::max<int64_t>(old, a) : std::max(old, a);
    if (op.type.kind == 'f' || op.mode < Mode::Add)
      throw std::runtime_error("cannot emulate " + op.text);
    return op.mode == Mode::Add  ? old + a
           : op.mode == Mode::Or ? old | a
           : old == a            ? b
                                 : old;
  }

  std::byte *find(ThreadState &thread, const Instruction &op,
                  uint64_t address) {
    uint64_t sizeBytes = op.listed * op.type.bits / 8;
    if (address % sizeBytes != 0)
      throw std::runtime_error(op.text + " is misaligned");
    address += windowOf(op.space);
    for (auto [space, memory] : {std::pair{Space::Shared, &shared},
                                 {Space::Local, &thread.local},
                                 {Space::Param, &parameters}})
      if (uint64_t offset = address - windowOf(space);
          op.space == space ||
          (op.space == Space::Generic && offset < windowBytes)) {
        if (offset >= windowBytes || offset + sizeBytes > memory->size())
          throw std::runtime_error(op.text + " is out of bounds");
        return memory->data() + offset;
      }
    return translate(address, sizeBytes);
  }

  Opcode awaitedBy(const ThreadState &thread) const {
    return kernel.code[thread.next].opcode;
  }

  /// Whether they wait for that. If one does, all must, at the same place.
  bool meet(std::span<ThreadState> some, Opcode opcode) const {
    auto first = std::ranges::find(some, opcode,
                                   [&](auto &each) { return awaitedBy(each); });
    if (first != some.end() &&
        std::ranges::count(some, first->next, &ThreadState::next) !=
            std::ssize(some))
      throw std::runtime_error("not all threads reach " +
                               kernel.code[first->next].text);
    return first != some.end();
  }

  void resume(ThreadState &thread) {
    ++thread.next;
    ready.push_back(&thread);
  }

  bool settleVotes() {
    for (size_t first = 0; first < threads.size(); first += warpThreads) {
      std::span warp = std::span(threads).subspan(first, warpThreads);
      if (!meet(warp, Opcode::Vote))
        continue;
      const Instruction &op = kernel.code[warp[0].next];
      uint64_t votes = 0;
      for (size_t lane = 0; lane < warpThreads; ++lane) {
        if (uint32_t(valueOf(warp[lane], op, 2)) != UINT32_MAX)
          throw std::runtime_error("cannot emulate a vote of part of a warp");
        votes |= (valueOf(warp[lane], op, 1) & 1) << lane;
      }
      for (ThreadState &thread : warp) {
        thread.registers[op.operands[0].reg] = votes;
        resume(thread);
      }
    }
    return !ready.empty();
  }

  bool passBarrier() {
    if (meet(threads, Opcode::Bar))
      for (ThreadState &thread : threads)
        resume(thread);
    return !ready.empty();
  }

  const Kernel &kernel;
  const Translator &translate;
  std::vector<std::byte> parameters, shared;
  std::vector<ThreadState> threads;
  std::vector<ThreadState *> ready;
};

} // namespace

void launch(const Kernel &kernel, uint64_t blocks, uint64_t threads,
            std::span<const uint64_t> arguments, const Translator &translate) {
  // Each launch has another order, but each process the same ones.
  static std::minstd_rand random; // NOLINT(bugprone-random-generator-seed)
  std::vector<uint64_t> order(blocks);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::shuffle(order, random);
  BlockOfThreads each(kernel, threads, arguments, translate);
  for (uint64_t block : order)
    each.run(block, random);
}

} // namespace ds::ptx
