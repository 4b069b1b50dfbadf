// The `ds` dialect. docs/dialect.md gives the reasons for its shape.
#pragma once

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/BuiltinOps.h"

namespace ds::ir {

using namespace mlir;
// These hide the runtime's and the front end's types of the same names.
using mlir::Attribute;
using mlir::Location;
using mlir::Op;
using mlir::Type;

LogicalResult verifyInRecords(Operation *op);
LogicalResult verifyInOnce(Operation *op);

// NOLINTBEGIN(bugprone-crtp-constructor-accessibility): MLIR's form of a trait.
template <class ConcreteOp>
struct InRecords : OpTrait::TraitBase<ConcreteOp, InRecords> {
  static LogicalResult verifyTrait(Operation *op) {
    return verifyInRecords(op);
  }
};

template <class ConcreteOp>
struct InOnce : OpTrait::TraitBase<ConcreteOp, InOnce> {
  static LogicalResult verifyTrait(Operation *op) { return verifyInOnce(op); }
};

template <class ConcreteOp>
struct Varying : OpTrait::TraitBase<ConcreteOp, Varying> {};
// NOLINTEND(bugprone-crtp-constructor-accessibility)

/// An integer or floating-point constant of `type`.
Value makeConstant(OpBuilder &builder, Location location, Type type,
                   int64_t value);

/// Erases what has no effect and no use.
void eraseDeadOps(Operation *root);

} // namespace ds::ir

#include "dialect/Dialect.h.inc"
#include "dialect/Interfaces.h.inc"

#define GET_TYPEDEF_CLASSES
#include "dialect/Types.h.inc"

#define GET_ATTRDEF_CLASSES
#include "dialect/Attrs.h.inc"

#define GET_OP_CLASSES
#include "dialect/Ops.h.inc"
