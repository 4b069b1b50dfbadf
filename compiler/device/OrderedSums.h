// Gives a feature's sums the host's rounding. All threads of a block leave
// their records' values in shared memory. Then one thread for each of
// abi::lanes adds them in order, with the host's own lowering. Features take
// different warps.
#pragma once

#include "compiler/device/ThreadEmitter.h"

#include <map>

#include "llvm/ADT/MapVector.h"

namespace ds::ir {

class OrderedSums {
public:
  /// Points the function's ordered ops at the accumulators of a fold, which
  /// have the slots after the features' own. A sketch's bins get an op to
  /// themselves.
  static void separate(FunctionOp function, const Image &image);
  /// Whether an op is one of the first kind.
  static bool takes(Operation *op, const Image &image);

  explicit OrderedSums(ThreadEmitter &emitter);

  /// Before each record, even one past the end.
  void begin();
  void leave(Operation *op);
  /// The whole block does this together.
  void addAll();

  enum class Direction : bool { In, Out };
  /// Before a block's first round, and after its last.
  void copyAccumulators(Direction direction);

private:
  /// Each addition waits for the one before, so those that fit are in shared
  /// memory while the block runs.
  struct Accumulator {
    Value home, used;
    uint64_t sizeBytes = 0;
  };

  void placeAccumulators();
  Value slotAddress(size_t slot, Value thread);
  void add(Operation *op, Value thread);

  ThreadEmitter &emitter;
  SmallVector<Operation *> ops;
  /// Slot 0 has a bit for each op that the record has reached.
  llvm::MapVector<Value, size_t> slots;
  Value shared, reached;
  std::map<uint64_t, Accumulator> accumulators; ///< By their features' slots.
};

} // namespace ds::ir
