// The lowerings of the larger ops. Each takes operands that are already
// lowered.
#pragma once

#include "compiler/lower/Emitter.h"

namespace ds::ir {

// Reads.cpp

/// `record` is null inside a record loop.
Value lowerRead(Emitter &emitter, ReadOp op, Value component, Value record);
void lowerPrefetch(Emitter &emitter, PrefetchOp op);

// Compress.cpp

struct Selection {
  /// Points to a byte for each group, with a bit for each record kept; null if
  /// nothing is gathered.
  Value masks;
  Value size; ///< Points to their number.
};

Selection lowerSelection(Emitter &emitter, SelectionOp op);
void lowerSelect(Emitter &emitter, const Selection &selection, Value kept);
/// Returns the address of an i16 for each record kept.
Value listPositions(Emitter &emitter, const Selection &selection);
void lowerPack(Emitter &emitter, PackOp op, const Selection &selection,
               Value value, Value kept);

// Columns.cpp

/// `selection` is null if every record is kept.
void lowerGather(Emitter &emitter, GatherOp op, const Selection *selection,
                 ValueRange buffers);
void lowerAppend(Emitter &emitter, AppendOp op, Value kept, Value record,
                 ValueRange values);
void lowerPut(Emitter &emitter, PutOp op, Value value, Value index);
Value lowerGet(Emitter &emitter, GetOp op, Value index);

// Observe.cpp

struct Observation {
  Value element, value, weight, mask;
};

void lowerObserve(Emitter &emitter, ObserveOp op, Value accumulator,
                  const Observation &observation);
void lowerRange(Emitter &emitter, FeatureType type, Value accumulator, Value lo,
                Value hi);

// Faults.cpp

void lowerCheck(Emitter &emitter, CheckOp op, Value failed, Value record,
                Value value);
Value lowerFaulted(Emitter &emitter, FaultedOp op);

// Arithmetic.cpp

Value lowerDivision(Emitter &emitter, Value a, Value b, bool isUnsigned,
                    bool wantsRemainder);
Value lowerSaturate(Emitter &emitter, SaturateOp op, Value operand);
Value lowerMath(Emitter &emitter, MathOp op, SmallVector<Value> arguments);

} // namespace ds::ir
