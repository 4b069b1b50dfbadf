// Before:                                      After:
//   sample:x:{                                   input { double x[3]; }
//     for (i = 0; i < element_count; i += 3)     output { double x[1]; }
//       if (input.x[i + 2] < top)                record {
//         FFMarshalArrayElement(i);                i = index * 3;
//   }                                              do if (input.x[2] < top)
//                                                    output.x[0] = input.x[0],
//                                                    emit();
//                                                  while (0);
//                                                }
//
// In a `block` body, `input.x[i]` becomes `input.x` and `emit(i)` `emit()`.
#include "compiler/frontend/Analysis.h"
#include "compiler/frontend/RecordLoop.h"
#include "compiler/frontend/Sema.h"

namespace ds {
namespace {

/// An operator owns its tree, which is const only for those who read it.
template <class Node>
Node &edit(const Node *node) {
  return *const_cast<Node *>(node);
}

/// Makes a record of the scalars that one iteration reads, and of those that it
/// keeps.
void groupScalars(Operator &op, const RecordLoop &found, Sema &sema) {
  Location at = found.loop->location;
  Variable &input = *op.inputs[0], &output = *op.outputs[0];
  input.type = sema.arrayOf(at, input.type->element, found.readScalars);
  output.type = sema.arrayOf(at, output.type->element, found.keptScalars);
  for (auto [access, component] : found.components) {
    bool marshals = access->is(Builtin::Marshal);
    const Expr *scalar =
        sema.index(at, sema.name(at, marshals ? output : *access->root()),
                   sema.constant(at, longType(), {component}));
    edit(access) = marshals
                       ? *sema.assign(at, Op::None, scalar, access->operands[0])
                       : *scalar;
  }
}

void dropRecordIndices(Operator &op, const RecordLoop &found, Sema &sema) {
  for (Variable *input : op.inputs)
    input->type = input->type->element;
  for (auto [access, component] : found.components)
    edit(access) = *sema.name(access->location, *access->root());
}

} // namespace

bool raiseToRecords(Operator &op) {
  Expected<RecordLoop> found = findRecordLoop(op);
  if (!found)
    return false;
  Diagnostics unused(op.sources);
  Sema sema(op, unused);
  Location at = found->loop->location;
  bool isFlat = op.isFlat();
  op.form = Form::Record;
  if (isFlat)
    groupScalars(op, *found, sema);
  else
    dropRecordIndices(op, *found, sema);
  if (const Expr *keeps = found->keeps) {
    const Expr *emit = sema.builtinCall(at, "emit", {});
    edit(keeps) = isFlat ? *sema.comma(at, sema.make(*keeps), emit) : *emit;
  }

  const Expr *first =
      sema.binary(at, Op::Multiply, sema.builtinValue(at, "index"),
                  sema.constant(at, longType(), {found->readScalars}));
  edit(found->start).operands.back() =
      sema.cast(at, first, found->counter->type);
  // It stays a loop, of one trip, so that `continue` keeps its meaning.
  edit(found->loop) = {.kind = Stmt::Loop,
                       .location = at,
                       .expr = sema.constant(at, intType(), {0}),
                       .testsFirst = false,
                       .children = found->loop->children};
  op.main->iterations = countIterations(*op.main->body);
  // Only the loop's test had a use for the count.
  for (Expr &expr : op.exprs)
    if (expr.is(Builtin::ElementCount))
      expr.kind = Expr::Constant;
  return true;
}

} // namespace ds
