#include "compiler/lower/Emitter.h"

#include "runtime/model/Marshal.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/Sequence.h"

namespace ds::ir {

Emitter::Emitter(FunctionOp source, Isa vectors, unsigned lanes,
                 Resources &resources, StringRef suffix)
    : CodeBuilder(source.getLoc(), source), source(source), vectors(vectors),
      lanes(lanes), resources(resources),
      pointerType(LLVM::LLVMPointerType::get(getContext())) {
  function = make<LLVM::LLVMFuncOp>(
      (source.getSymName() + suffix).str(),
      LLVM::LLVMFunctionType::get(LLVM::LLVMVoidType::get(getContext()),
                                  pointerType));
  function.setNoUnwind(true);
  setInsertionPointToStart(function.addEntryBlock(*this));
  tileOffset = integer(0);
  entryEnd = integer(0).getDefiningOp();
  setInsertionPoint(make<LLVM::ReturnOp>(ValueRange()));
}

SmallVector<Value> Emitter::in(ValueRange olds) const {
  return llvm::map_to_vector(olds, [&](Value old) { return in(old); });
}

Value Emitter::compare(arith::CmpIPredicate predicate, Value a, Value b) {
  a = shapedLike(a, b);
  return createOrFold<arith::CmpIOp>(predicate, a, shapedLike(b, a));
}

Value Emitter::compare(arith::CmpFPredicate predicate, Value a, Value b) {
  a = shapedLike(a, b);
  return createOrFold<arith::CmpFOp>(predicate, a, shapedLike(b, a));
}

Value Emitter::select(Value test, Value a, Value b) {
  a = shapedLike(shapedLike(a, b), test);
  return createOrFold<arith::SelectOp>(test, a, shapedLike(b, a));
}

Value Emitter::negate(Value mask) {
  return apply<arith::XOrIOp>(mask, integer(1, 1));
}

Value Emitter::intrinsic(StringRef name, Type result, ValueRange arguments) {
  return make<LLVM::CallIntrinsicOp>(result, getStringAttr(name), arguments)
      .getResults();
}

Value Emitter::callImport(const Twine &name, Type result,
                          ValueRange arguments) {
  std::string symbol = (abi::importPrefix + name).str();
  auto module = function->getParentOfType<ModuleOp>();
  auto callee = module.lookupSymbol<LLVM::LLVMFuncOp>(symbol);
  if (!callee) {
    InsertionGuard guard(*this);
    setInsertionPointToStart(module.getBody());
    callee = make<LLVM::LLVMFuncOp>(
        symbol, LLVM::LLVMFunctionType::get(
                    result, llvm::to_vector(arguments.getTypes())));
    callee.setNoUnwind(true);
  }
  return make<LLVM::CallOp>(callee, arguments).getResult();
}

Value Emitter::real(double value) {
  return make<arith::ConstantOp>(getF64FloatAttr(value));
}

Value Emitter::confine(Value index, Value size) {
  return select(compare(arith::CmpIPredicate::ult, index, size), index,
                integer(0));
}

Type Emitter::widen(Type element) const {
  return lanes == 1 ? element : VectorType::get(lanes, element);
}

Type Emitter::typeLike(Type element, Value model) const {
  return isVector(model) ? widen(element) : element;
}

Value Emitter::spread(Value value) {
  if (lanes == 1 || isVector(value))
    return value;
  return createOrFold<vector::BroadcastOp>(widen(value.getType()), value);
}

Value Emitter::shapedLike(Value value, Value model) {
  return isVector(model) ? spread(value) : value;
}

Value Emitter::lane(Value value, unsigned index) {
  return isVector(value) ? make<vector::ExtractOp>(value, index) : value;
}

Value Emitter::fromLanes(function_ref<Value(unsigned)> compute) {
  SmallVector<Value> values;
  for (unsigned index = 0; index < lanes; ++index)
    values.push_back(compute(index));
  if (lanes == 1)
    return values[0];
  return make<vector::FromElementsOp>(widen(values[0].getType()), values);
}

Value Emitter::laneNumbers(unsigned bits) {
  if (lanes == 1)
    return integer(0, bits);
  SmallVector<APInt> numbers;
  for (unsigned index = 0; index < lanes; ++index)
    numbers.emplace_back(bits, index);
  return make<arith::ConstantOp>(DenseElementsAttr::get(
      cast<ShapedType>(widen(getIntegerType(bits))), numbers));
}

Value Emitter::maskBits(Value mask) {
  if (lanes > 1)
    mask = make<LLVM::BitcastOp>(getIntegerType(lanes), spread(mask));
  return lanes >= 8 ? mask : make<arith::ExtUIOp>(getI8Type(), mask);
}

Value Emitter::wideBits(Value mask) {
  return make<arith::ExtUIOp>(getI64Type(), maskBits(mask));
}

Value Emitter::countBits(Value bits) {
  return lanes == 1 ? bits : intrinsic("llvm.ctpop", bits.getType(), bits);
}

Value Emitter::slice(Value a, Value b, int64_t first, int64_t count) {
  return make<vector::ShuffleOp>(
      a, b, llvm::to_vector(llvm::seq(first, first + count)));
}

Value Emitter::any(Value mask) {
  if (!isVector(mask))
    return mask;
  return compare(arith::CmpIPredicate::ne, maskBits(mask),
                 integer(0, maskWidth()));
}

void Emitter::rarely(Value test, function_ref<void()> then,
                     function_ref<void()> otherwise) {
  when(make<LLVM::ExpectOp>(getI1Type(), test, integer(0, 1)), then, otherwise);
}

void Emitter::repeat(Value first, Value end, int64_t step,
                     function_ref<void(Value)> body) {
  auto loop = make<scf::ForOp>(first, end, integer(step));
  setInsertionPoint(loop.getBody()->getTerminator());
  body(loop.getInductionVar());
  setInsertionPointAfter(loop);
}

Value Emitter::outline(const Twine &name, ValueRange arguments,
                       Routine routine) {
  if (!outlines)
    return routine(*this, arguments);
  std::string key = name.str();
  llvm::raw_string_ostream text(key);
  llvm::interleaveComma(arguments.getTypes(), text);
  LLVM::LLVMFuncOp &callee = routines[key];
  if (!callee) {
    Emitter own(source, vectors, lanes, resources,
                "." + std::to_string(routines.size()));
    callee = own.function;
    Block &body = callee.front();
    for (Type type : arguments.getTypes())
      body.addArgument(type, getLoc());
    Value result = routine(own, body.getArguments().drop_front());
    if (result)
      body.back().setOperands(result);
    callee.setFunctionType(LLVM::LLVMFunctionType::get(
        result ? result.getType() : LLVM::LLVMVoidType::get(getContext()),
        llvm::to_vector(body.getArgumentTypes())));
    callee.setLinkage(LLVM::Linkage::Internal);
  }
  SmallVector<Value> operands = {function.getArgument(0)};
  llvm::append_range(operands, arguments);
  auto call = make<LLVM::CallOp>(callee, operands);
  return call.getNumResults() > 0 ? call.getResult() : Value();
}

void Emitter::forEachGroup(function_ref<void()> body) {
  auto runAt = [&](Value offset) {
    Value outer = std::exchange(tileOffset, offset);
    body();
    tileOffset = outer;
  };
  if (!isSifted())
    return repeat(integer(0), count(), lanes, runAt);
  repeat(integer(0), groupCount, 1, [&](Value i) {
    runAt(make<arith::ExtUIOp>(
        getI64Type(),
        load(getI16Type(), advance(groupsLeft, i, sizeof(int16_t)))));
  });
}

// The list waits for a loop of its own, as a selection's positions do.
void Emitter::sift(function_ref<Value()> body) {
  Value flags = allocateScratch(abi::tileRecords);
  Value list = allocateScratch((abi::tileRecords + 1) * sizeof(int16_t));
  Value size = allocateWord();
  forEachGroup([&] { store(maskBits(body()), advance(flags, tileOffset)); });
  forEachGroup([&] {
    Value end = loadWord(size);
    store(make<arith::TruncIOp>(getI16Type(), tileOffset),
          advance(list, end, sizeof(int16_t)));
    Value stays =
        compare(arith::CmpIPredicate::ne,
                load(getIntegerType(maskWidth()), advance(flags, tileOffset)),
                integer(0, maskWidth()));
    store(add(end, make<arith::ExtUIOp>(getI64Type(), stays)), size);
  });
  groupsLeft = list;
  groupCount = loadWord(size);
}

// Compared at the width of the loop's other masks. A group with padding is the
// only one in its tile.
Value Emitter::liveLanes() {
  if (lanes == 1)
    return integer(1, 1);
  unsigned bits = 8 * registerBytes(vectors) / lanes;
  Value left = count();
  if (bits < 64)
    left = make<arith::TruncIOp>(getIntegerType(bits), left);
  return compare(arith::CmpIPredicate::slt, laneNumbers(bits), left);
}

Value Emitter::search(function_ref<Value(Value)> test) {
  Type wide = getI64Type();
  auto loop = make<scf::WhileOp>(TypeRange{wide, getI1Type()}, integer(0));
  Value offset =
      createBlock(&loop.getBefore(), {}, wide, getLoc())->getArgument(0);
  Value holds = test(offset);
  Value next = add(offset, integer(lanes));
  Value isMore = compare(arith::CmpIPredicate::slt, next, count());
  make<scf::ConditionOp>(both(negate(holds), isMore), ValueRange{next, holds});
  Block *again = createBlock(&loop.getAfter(), {}, loop.getResultTypes(),
                             {getLoc(), getLoc()});
  make<scf::YieldOp>(again->getArgument(0));
  setInsertionPointAfter(loop);
  return loop.getResult(1);
}

Value Emitter::advance(Value pointer, Value index, uint64_t scaleBytes) {
  Value offset = multiply(index, integer(int64_t(scaleBytes)));
  if (matchPattern(offset, m_Zero()))
    return pointer;
  return make<LLVM::GEPOp>(pointerType, getI8Type(), pointer, offset);
}

Value Emitter::advance(Value pointer, uint64_t offsetBytes) {
  return advance(pointer, integer(int64_t(offsetBytes)));
}

Value Emitter::load(Type type, Value pointer) {
  return make<LLVM::LoadOp>(type, pointer, 1);
}

void Emitter::store(Value value, Value pointer) {
  make<LLVM::StoreOp>(value, pointer, 1);
}

void Emitter::copy(Value to, Value from, uint64_t sizeBytes) {
  make<LLVM::MemcpyOp>(to, from, integer(int64_t(sizeBytes)), false);
}

void Emitter::clear(Value to, Value sizeBytes) {
  make<LLVM::MemsetOp>(to, integer(0, 8), sizeBytes, false);
}

Value Emitter::atEntry(function_ref<Value()> compute) {
  InsertionGuard guard(*this);
  setInsertionPoint(entryEnd);
  return compute();
}

Value Emitter::frameMember(size_t offset, Type type) {
  Value &word = frameValues[{offset, UINT64_MAX}];
  if (!word)
    word = atEntry(
        [&] { return load(type, advance(function.getArgument(0), offset)); });
  return word;
}

Value Emitter::frameEntry(size_t tableOffset, uint64_t index) {
  Value table = framePointer(tableOffset);
  Value &entry = frameValues[{tableOffset, index}];
  if (!entry)
    entry = atEntry([&] {
      return load(pointerType, advance(table, index * sizeof(void *)));
    });
  return entry;
}

Value Emitter::serviceState(uint64_t service, size_t offset) {
  return advance(framePointer(offsetof(abi::Frame, services)),
                 service * sizeof(abi::ServiceState) + offset);
}

Value Emitter::keptAddress(uint64_t service) {
  return serviceState(service, offsetof(abi::ServiceState, kept));
}

Value Emitter::firstPosition() {
  return add(frameWord(offsetof(abi::Frame, first)), tileOffset);
}

Value Emitter::fieldAddress(uint64_t field) {
  return frameEntry(offsetof(abi::Frame, fields), field);
}

Value Emitter::columnAddress(uint64_t column) {
  return frameEntry(offsetof(abi::Frame, columns), column);
}

Value Emitter::allocateWord() {
  return atEntry([&] {
    Value word = make<LLVM::AllocaOp>(pointerType, getI64Type(), integer(1));
    store(integer(0), word);
    return word;
  });
}

uint64_t Emitter::reserveScratch(uint64_t sizeBytes) {
  uint64_t offset = resources.scratchBytes;
  resources.scratchBytes += alignUp(sizeBytes, columnAlignment);
  return offset;
}

Value Emitter::scratchAt(uint64_t offset) {
  return advance(framePointer(offsetof(abi::Frame, scratch)), offset);
}

Value Emitter::constantTable(DenseElementsAttr values) {
  if (Value made = tables.lookup(values))
    return made;
  return tables[values] = atEntry([&] {
           OpBuilder outside(function);
           auto global = LLVM::GlobalOp::create(
               outside, getLoc(),
               LLVM::LLVMArrayType::get(values.getElementType(),
                                        values.getNumElements()),
               true, LLVM::Linkage::Private,
               "table" + std::to_string(resources.globals++), values,
               columnAlignment);
           return make<LLVM::AddressOfOp>(global);
         });
}

} // namespace ds::ir
