// The lowerings of the larger ops. Each emits at the emitter's place, and
// returns what the op's result becomes, if that is a value.
#pragma once

#include "compiler/lower/Emitter.h"

namespace ds::ir {

// Vectorize.cpp
/// Returns false to leave an op to its usual lowering. Otherwise it has mapped
/// any result.
using Override = function_ref<bool(Operation *)>;
void lowerBlock(Emitter &emitter, Block &block, Override override);

// Reads.cpp
Value lowerOp(Emitter &emitter, ReadOp op);
void lowerOp(Emitter &emitter, PrefetchOp op);
/// After a sieve, asks for what `loop` is the first to read.
void prefetchSurvivors(Emitter &emitter, Operation *loop);

// Compress.cpp
void lowerOp(Emitter &emitter, SelectionOp op);
void lowerOp(Emitter &emitter, SelectOp op);
void lowerOp(Emitter &emitter, PackOp op);
/// Returns the address of an i16 for each record kept.
Value listPositions(Emitter &emitter, const Selection &selection);

// Columns.cpp
void lowerOp(Emitter &emitter, GatherOp op);
void lowerOp(Emitter &emitter, AppendOp op);
void lowerOp(Emitter &emitter, PutOp op);
Value lowerOp(Emitter &emitter, GetOp op);

// Observe.cpp
void lowerOp(Emitter &emitter, ObserveOp op);
/// For one record: the address of the bin that it counts in and, in a sketch,
/// that of the bin's flag.
std::pair<Value, Value> findBin(Emitter &emitter, ObserveOp op);
void lowerOp(Emitter &emitter, CovaryOp op);
void lowerOp(Emitter &emitter, LocateOp op);
void lowerOp(Emitter &emitter, RangeOp op);

// Origin.cpp
struct CentredSums {
  Value value;              ///< That is about to be added.
  Value origin, deviations; ///< Their addresses.
  bool isComplemented = false;
};
/// Unlike its namesake in the model, it may hold for a sum that was 0.
Value outgrows(Emitter &emitter, Value before, Value after);
/// Before a value, or a pair, is added. `products` is the address of their sum.
void followMean(Emitter &emitter, ArrayRef<CentredSums> sums, Value products,
                Value weights, Value weight, Value counts);

// Scatter.cpp
void lowerOp(Emitter &emitter, ScatterOp op);
Value keyOf(Emitter &emitter, ScatterOp op);
/// Whether the record is reached, and has a weight.
Value addsTerm(Emitter &emitter, ScatterOp op);

// Faults.cpp
void lowerOp(Emitter &emitter, CheckOp op);
Value lowerOp(Emitter &emitter, FaultedOp op);

// Arithmetic.cpp
/// `op` is a `ds.div` or a `ds.rem`.
Value lowerDivision(Emitter &emitter, Operation *op, bool isUnsigned);
Value lowerOp(Emitter &emitter, SaturateOp op);
Value lowerOp(Emitter &emitter, MathOp op);

} // namespace ds::ir
