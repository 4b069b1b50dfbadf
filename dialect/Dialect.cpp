#include "dialect/Dialect.h"

#include "abi/KernelAbi.h"
#include "abi/MathLibrary.h"

#include "mlir/IR/DialectImplementation.h"
#include "mlir/IR/Iterators.h"
#include "llvm/ADT/TypeSwitch.h"

#include "dialect/Dialect.cpp.inc"
#include "dialect/Interfaces.cpp.inc"

#define GET_TYPEDEF_CLASSES
#include "dialect/Types.cpp.inc"

#define GET_ATTRDEF_CLASSES
#include "dialect/Attrs.cpp.inc"

#define GET_OP_CLASSES
#include "dialect/Ops.cpp.inc"

namespace ds::ir {
namespace {

using EmitError = function_ref<InFlightDiagnostic()>;

bool isInRecords(Operation *op) {
  return op->getParentOfType<RecordsOp>() ||
         isa_and_present<ProbeOp, SieveOp, SurveyOp>(op->getParentOp());
}

LogicalResult verifyRecordOperand(Operation *op, Value record) {
  if (isInRecords(op))
    return record ? op->emitOpError("takes no record inside 'ds.records'")
                  : success();
  return record ? verifyInOnce(op)
                : op->emitOpError("needs a record outside 'ds.records'");
}

LogicalResult verifyField(Operation *op, StringRef name) {
  auto function = op->getParentOfType<FunctionOp>();
  if (function && function.findField(name))
    return success();
  return op->emitOpError("names '") << name << "', which is not in the layout";
}

LogicalResult verifySources(Operation *op, ArrayAttr sources, size_t operands) {
  uint64_t computed = 0;
  for (Attribute source : sources) {
    auto count = dyn_cast<IntegerAttr>(source);
    if (auto name = dyn_cast<StringAttr>(source)) {
      if (failed(verifyField(op, name)))
        return failure();
    } else if (count && count.getValue().sge(isa<GatherOp>(op) ? 0 : 1)) {
      computed += count.getValue().getLimitedValue(UINT32_MAX);
    } else {
      return op->emitOpError("takes a name or a positive count as a source");
    }
  }
  if (computed != operands)
    return op->emitOpError("has ") << operands << " computed components, but "
                                   << "its sources take " << computed;
  return success();
}

LogicalResult verifyKind(Operation *op, FeatureType type, StringRef kind) {
  if (type.getKind() == kind)
    return success();
  return op->emitOpError("needs a feature of the kind '") << kind << "'";
}

template <class Divide>
OpFoldResult foldDivision(Attribute lhs, Attribute rhs, Divide divide) {
  auto a = dyn_cast_if_present<IntegerAttr>(lhs);
  auto b = dyn_cast_if_present<IntegerAttr>(rhs);
  if (!a || !b || b.getValue().isZero())
    return {};
  return IntegerAttr::get(a.getType(), divide(a.getValue(), b.getValue()));
}

/// Zero if the function is not an instruction.
unsigned inlineArity(StringRef function) {
  if (function == "fma")
    return 3;
  if (function == "copysign")
    return 2;
  return llvm::is_contained<StringRef>(
      {"sqrt", "fabs", "floor", "ceil", "trunc", "round", "rint"}, function);
}

} // namespace

void DSDialect::initialize() {
  addTypes<
#define GET_TYPEDEF_LIST
#include "dialect/Types.cpp.inc"
      >();
  addAttributes<
#define GET_ATTRDEF_LIST
#include "dialect/Attrs.cpp.inc"
      >();
  addOperations<
#define GET_OP_LIST
#include "dialect/Ops.cpp.inc"
      >();
}

Operation *DSDialect::materializeConstant(OpBuilder &builder, Attribute value,
                                          Type type, Location location) {
  return arith::ConstantOp::materialize(builder, value, type, location);
}

Value makeConstant(OpBuilder &builder, Location location, Type type,
                   int64_t value) {
  if (isa<FloatType>(type))
    return arith::ConstantOp::create(builder, location,
                                     builder.getFloatAttr(type, double(value)));
  APInt bits = APInt(64, value).trunc(type.getIntOrFloatBitWidth());
  return arith::ConstantOp::create(builder, location,
                                   builder.getIntegerAttr(type, bits));
}

void eraseDeadOps(Operation *root) {
  root->walk<WalkOrder::PostOrder, ReverseIterator>([&](Operation *op) {
    if (op != root && isOpTriviallyDead(op))
      op->erase();
  });
}

LogicalResult verifyInRecords(Operation *op) {
  return isInRecords(op) ? success()
                         : op->emitOpError("must be inside 'ds.records'");
}

LogicalResult verifyInOnce(Operation *op) {
  return op->getParentOfType<OnceOp>()
             ? success()
             : op->emitOpError("must be inside 'ds.once'");
}

LogicalResult ArrayType::verify(EmitError emitError, uint64_t size,
                                Type elementType, bool /*writable*/) {
  if (size == 0 || !elementType.isSignlessIntOrFloat())
    return emitError() << "an array holds one or more numbers";
  return success();
}

LogicalResult FeatureType::verify(EmitError emitError, StringRef kind,
                                  uint64_t elements, uint64_t bins,
                                  bool /*weighted*/) {
  if (kind != "moments" && kind != "histogram" && kind != "quantiles")
    return emitError() << "unknown kind of feature '" << kind << "'";
  if (elements == 0)
    return emitError() << "a feature has one or more elements";
  if ((bins != 0) != (kind == "histogram"))
    return emitError() << "a histogram has bins, and nothing else does";
  return success();
}

LogicalResult FieldAttr::verify(EmitError emitError, StringRef /*name*/,
                                uint64_t components, Type elementType,
                                uint64_t strideBytes) {
  if (components == 0 || !elementType.isSignlessIntOrFloat() ||
      elementType.getIntOrFloatBitWidth() % 8 != 0)
    return emitError() << "a field holds one or more numbers of whole bytes";
  if (strideBytes / components < elementType.getIntOrFloatBitWidth() / 8)
    return emitError() << "the stride is shorter than a record";
  return success();
}

std::optional<uint64_t> FunctionOp::findField(StringRef name) {
  for (auto [index, field] : llvm::enumerate(getLayout()))
    if (cast<FieldAttr>(field).getName() == name)
      return index;
  return std::nullopt;
}

FieldAttr FunctionOp::getField(uint64_t index) {
  return cast<FieldAttr>(getLayout()[index]);
}

LogicalResult ServiceOp::verify() {
  Block &body = *getBody();
  if (llvm::all_of(body, llvm::IsaPred<RecordsOp>) ||
      (llvm::hasSingleElement(body) && isa<OnceOp>(body.front())))
    return success();
  return emitOpError("holds 'ds.records' ops, or one 'ds.once'");
}

static LogicalResult verifyEndsInWanted(Operation *op, Block &body) {
  if (body.empty() || !isa<WantedOp>(body.back()))
    return op->emitOpError("must end with a 'ds.wanted'");
  return success();
}

LogicalResult ProbeOp::verify() {
  return verifyEndsInWanted(*this, *getBody());
}
LogicalResult SieveOp::verify() {
  return verifyEndsInWanted(*this, *getBody());
}

LogicalResult OutputOp::verify() {
  Operation *body = (*this)->getParentOp();
  if (!isa<RecordsOp, OnceOp>(body) || !isa<ServiceOp>(body->getParentOp()))
    return emitOpError("must be directly in an operator of a 'ds.service'");
  return success();
}

LogicalResult ParamOp::verify() {
  return getType().getWritable() ? verifyInOnce(*this) : success();
}

LogicalResult TableOp::verify() {
  if (getType().getWritable())
    return emitOpError("cannot be writable");
  if (!isa<DenseElementsAttr>(getValues()) ||
      uint64_t(getValues().getNumElements()) != getType().getSize() ||
      getValues().getElementType() != getType().getElementType())
    return emitOpError("has values that do not match its type");
  return success();
}

void LoadOp::getEffects(
    SmallVectorImpl<MemoryEffects::EffectInstance> &effects) {
  if (getArray().getType().getWritable())
    effects.emplace_back(MemoryEffects::Read::get(), &getArrayMutable());
}

OpFoldResult LoadOp::fold(FoldAdaptor adaptor) {
  auto table = getArray().getDefiningOp<TableOp>();
  auto index = dyn_cast_if_present<IntegerAttr>(adaptor.getIndex());
  if (!table || !index || index.getValue().uge(table.getType().getSize()))
    return {};
  return cast<DenseElementsAttr>(table.getValues())
      .getValues<Attribute>()[index.getInt()];
}

LogicalResult StoreOp::verify() {
  return getArray().getType().getWritable()
             ? success()
             : emitOpError("writes to an array that is not writable");
}

LogicalResult InputOp::verify() {
  return verifyRecordOperand(*this, getRecord());
}

LogicalResult ReadOp::verify() {
  auto function = (*this)->getParentOfType<FunctionOp>();
  if (!function || getField() >= function.getLayout().size())
    return emitOpError("names a field that is not in the layout");
  FieldAttr field = function.getField(getField());
  if (field.getComponents() != getComponents() ||
      field.getStrideBytes() != getStrideBytes() ||
      field.getElementType() != getType())
    return emitOpError("does not match ") << field;
  return verifyRecordOperand(*this, getRecord());
}

LogicalResult EmitOp::verify() {
  if (!(*this)->getParentOfType<ServiceOp>())
    return emitOpError("must be inside 'ds.service'");
  return verifyRecordOperand(*this, getRecord());
}

LogicalResult AppendOp::verify() {
  if (!getRecord() && !isa<RecordsOp>((*this)->getParentOp()))
    return emitOpError("without a record must be directly in 'ds.records'");
  if (failed(verifyRecordOperand(*this, getRecord())))
    return failure();
  return verifySources(*this, getSources(), getValues().size());
}

LogicalResult GatherOp::verify() {
  return verifySources(*this, getSources(), getBuffers().size());
}

LogicalResult PrefetchOp::verify() { return verifyField(*this, getField()); }

LogicalResult ObserveOp::verify() {
  auto weight = getWeight().getDefiningOp<arith::ConstantFloatOp>();
  if (!getFeature().getType().getWeighted() &&
      !(weight && weight.value().isExactlyValue(1)))
    return emitOpError("needs a weight of 1 unless the feature is weighted");
  return success();
}

LogicalResult CovaryOp::verify() {
  uint64_t elements = getFeature().getType().getElements();
  if (getPair() >= elements * (elements - 1) / 2)
    return emitOpError("names a pair that the feature's elements do not make");
  return success();
}

LogicalResult ScatterOp::verify() {
  if (getShares() < 1 || getShares() > abi::maxShares)
    return emitOpError("needs from 1 to ") << abi::maxShares << " shares";
  if (getSums().size() != getValues().size())
    return emitOpError("needs an entry of its sums for each value");
  return success();
}

LogicalResult RangeOp::verify() {
  return verifyKind(*this, getFeature().getType(), "histogram");
}

LogicalResult QuantileOp::verify() {
  return verifyKind(*this, getFeature().getType(), "quantiles");
}

OpFoldResult DivOp::fold(FoldAdaptor adaptor) {
  return foldDivision(adaptor.getLhs(), adaptor.getRhs(),
                      [&](const APInt &a, const APInt &b) {
                        return getIsUnsigned() ? a.udiv(b) : a.sdiv(b);
                      });
}

OpFoldResult RemOp::fold(FoldAdaptor adaptor) {
  return foldDivision(adaptor.getLhs(), adaptor.getRhs(),
                      [&](const APInt &a, const APInt &b) {
                        return getIsUnsigned() ? a.urem(b) : a.srem(b);
                      });
}

bool MathOp::isInline() { return inlineArity(getFunction()) != 0; }

LogicalResult MathOp::verify() {
  const MathFunction *library = findMathFunction(getFunction());
  if (!isInline() && (!library || (getType().isF32() && !library->f32)))
    return emitOpError("names no function for ") << getType();
  unsigned arity = library ? library->arity : inlineArity(getFunction());
  if (getArguments().size() != arity)
    return emitOpError("needs ") << arity << " operand(s)";
  return success();
}

} // namespace ds::ir
