// Rebuilds each `ds.function` as an LLVM function of one abi::Frame. A record
// loop becomes a loop over groups of records, in which every varying value is
// a vector. By now all control flow in it is uniform.
#include "compiler/lower/Lowerings.h"
#include "compiler/lower/Passes.h"
#include "dialect/Uniformity.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

namespace ds::ir {

#define GEN_PASS_DEF_VECTORIZE
#include "compiler/lower/Passes.h.inc"

namespace {

/// As many records as fill a register with the widest of their values. LLVM
/// would split a wider vector, but converts its masks back and forth.
unsigned chooseLanes(FunctionOp function, Isa vectors,
                     const Uniformity &uniformity) {
  if (vectors == Isa::Scalar || function.getOps<RecordsOp>().empty())
    return 1;
  if (vectors == Isa::Neon)
    return 4;
  // Positions are 64 bits wide in every loop, and cheap until compared.
  WalkResult wide = function.walk([&](Operation *op) {
    // The order of sums has only so many lanes.
    if (vectors == Isa::Avx512 &&
        isa<ObserveOp, CovaryOp, LocateOp, ScatterOp>(op))
      return WalkResult::interrupt();
    for (Value value : op->getOperands())
      if (uniformity.isVarying(value) &&
          (value.getType().isF64() ||
           (value.getType().isInteger(64) && isa<arith::CmpIOp, PackOp>(op))))
        return WalkResult::interrupt();
    return WalkResult::advance();
  });
  return registerBytes(vectors) / (wide.wasInterrupted() ? 8 : 4);
}

bool isBulky(FunctionOp function, const Uniformity &uniformity) {
  constexpr unsigned mostInline = 256;
  unsigned bulky = 0;
  function.walk([&](Operation *op) {
    auto load = dyn_cast<LoadOp>(op);
    bulky += isa<CheckOp, DivOp, RemOp>(op) ||
             (load && uniformity.isVarying(load.getIndex()));
  });
  return bulky > mostInline;
}

class Vectorizer {
public:
  Vectorizer(Emitter &emitter, const Uniformity &uniformity,
             Override override = nullptr)
      : uniformity(uniformity), emitter(emitter), override(override) {}

  void lower(Block &block) {
    for (Operation &op : block) {
      emitter.setLoc(op.getLoc());
      if (override && override(&op))
        continue;
      if (Value result = lower(&op))
        emitter.mapping.map(op.getResult(0), result);
    }
  }

private:
  Value in(Value old) const { return emitter.in(old); }

  /// Returns the op's one result, unless it has mapped its results itself.
  Value lower(Operation *op) {
    return llvm::TypeSwitch<Operation *, Value>(op)
        .Case<VarOp, ParamOp, TableOp, LoadOp, ReadOp, StepOp, RankOp, CountOp,
              PositionOp, LiveOp, TallyOp, BufferOp, GetOp, FeatureOp,
              QuantileOp, FaultedOp, AnyOp, DivOp, RemOp, SaturateOp, MathOp>(
            [&](auto typed) { return compute(typed); })
        .Case<RecordsOp, ProbeOp, SieveOp, SurveyOp, PassesOp, WantedOp, OnceOp,
              StoreOp, AppendOp, SelectionOp, SelectOp, PackOp, StashOp,
              GatherOp, PrefetchOp, PutOp, ObserveOp, CovaryOp, LocateOp,
              RangeOp, ScatterOp, CheckOp, NotifyOp>([&](auto typed) {
          perform(typed);
          return Value();
        })
        .Case<scf::IfOp, scf::ForOp, scf::WhileOp, scf::YieldOp,
              scf::ConditionOp>([&](Operation *control) {
          copyControlFlow(control);
          return Value();
        })
        .Default([&](Operation *other) { return copyElementwise(other); });
  }

  Value copyElementwise(Operation *op) {
    SmallVector<Value> operands = emitter.in(op->getOperands());
    bool isWide = llvm::any_of(operands, Emitter::isVector);
    Operation *copy = op->clone();
    for (auto [operand, value] : llvm::zip(copy->getOpOperands(), operands))
      operand.set(isWide ? emitter.spread(value) : value);
    Value result = emitter.insert(copy)->getResult(0);
    if (isWide)
      result.setType(emitter.widen(result.getType()));
    return result;
  }

  Type typeOf(Value old) {
    return uniformity.isVarying(old) ? emitter.widen(old.getType())
                                     : old.getType();
  }

  void copyControlFlow(Operation *op) {
    OperationState state(op->getLoc(), op->getName(), {}, {}, op->getAttrs());
    for (OpOperand &operand : op->getOpOperands()) {
      Value value = in(operand.get());
      bool widens = llvm::any_of(receiversOf(operand), [&](Value receiver) {
        return uniformity.isVarying(receiver);
      });
      state.addOperands(widens ? emitter.spread(value) : value);
    }
    for (Value result : op->getResults())
      state.addTypes(typeOf(result));
    for (unsigned i = 0; i < op->getNumRegions(); ++i)
      state.addRegion();
    Operation *copy = emitter.OpBuilder::create(state);
    emitter.mapping.map(op->getResults(), copy->getResults());

    OpBuilder::InsertionGuard guard(emitter);
    for (auto [from, to] : llvm::zip(op->getRegions(), copy->getRegions())) {
      for (Block &block : from) {
        Block *target = emitter.createBlock(&to);
        for (BlockArgument argument : block.getArguments())
          emitter.mapping.map(
              argument, target->addArgument(typeOf(argument), op->getLoc()));
        lower(block);
      }
    }
  }

  void perform(OnceOp op) { lower(*op.getBody()); }

  void perform(RecordsOp op) {
    prefetchSurvivors(emitter, op);
    emitter.forEachGroup([&] { lower(*op.getBody()); });
    while (!emitter.inNextLoop.empty())
      emitter.forEachGroup([&] {
        for (const auto &work : std::exchange(emitter.inNextLoop, {}))
          work();
      });
    for (const auto &work : emitter.afterLoop)
      work();
  }

  void perform(ProbeOp op) {
    Value wanted = emitter.search([&](Value offset) {
      Value outer = std::exchange(emitter.tileOffset, offset);
      lower(*op.getBody());
      emitter.tileOffset = outer;
      return emitter.any(
          in(cast<WantedOp>(op.getBody()->back()).getCondition()));
    });
    // All that follows goes inside the branch.
    emitter.setInsertionPoint(
        emitter.make<scf::IfOp>(wanted, false).thenYield());
  }
  void perform(SieveOp op) {
    prefetchSurvivors(emitter, op);
    emitter.sift([&] {
      lower(*op.getBody());
      return in(cast<WantedOp>(op.getBody()->back()).getCondition());
    });
  }
  void perform(WantedOp) {}

  Value surveyAddress() {
    return emitter.framePointer(offsetof(abi::Frame, survey));
  }
  void perform(SurveyOp op) {
    Value isAsked = emitter.make<LLVM::ICmpOp>(
        LLVM::ICmpPredicate::ne, surveyAddress(),
        emitter.make<LLVM::ZeroOp>(emitter.pointerType));
    emitter.rarely(
        isAsked, [&] { emitter.forEachGroup([&] { lower(*op.getBody()); }); });
  }
  void perform(PassesOp op) {
    Value row =
        emitter.advance(surveyAddress(), op.getNumber() * abi::tileRecords);
    emitter.store(emitter.maskBits(in(op.getCondition())),
                  emitter.advance(row, emitter.tileOffset));
  }

  // A variable lies in the scratch area, with its lanes side by side.
  Value compute(VarOp op) {
    uint64_t sizeBytes = op.getType().getSize() * emitter.lanes *
                         bytesOf(op.getType().getElementType());
    Value address = emitter.allocateScratch(sizeBytes);
    emitter.clear(address, emitter.integer(int64_t(sizeBytes)));
    return address;
  }

  Value compute(ParamOp op) {
    return emitter.frameEntry(offsetof(abi::Frame, arguments),
                              op.getArgument());
  }

  Value compute(TableOp op) {
    return emitter.constantTable(cast<DenseElementsAttr>(op.getValues()));
  }

  /// The address of one lane's element; `index` must have been confined.
  static Value elementAddress(Emitter &own, TypedValue<ArrayType> array,
                              Value first, Value index, unsigned lane) {
    uint64_t size = bytesOf(array.getType().getElementType());
    if (!array.getDefiningOp<VarOp>())
      return own.advance(first, own.lane(index, lane), size);
    return own.advance(own.advance(first, lane * size), own.lane(index, lane),
                       size * own.lanes);
  }
  Value elementAddress(TypedValue<ArrayType> array, Value index,
                       unsigned lane) {
    return elementAddress(emitter, array, in(array), index, lane);
  }

  Value confine(TypedValue<ArrayType> array, Value index) {
    return emitter.confine(index,
                           emitter.integer(int64_t(array.getType().getSize())));
  }

  Value lookUp(LoadOp op) {
    TypedValue<ArrayType> array = op.getArray();
    std::string name = array.getDefiningOp<VarOp>() ? "variable " : "table ";
    llvm::raw_string_ostream(name) << op.getType();
    return emitter.outline(
        name,
        {in(array), in(op.getIndex()),
         emitter.integer(int64_t(array.getType().getSize()))},
        [&](Emitter &own, ValueRange given) {
          Value index = own.confine(given[1], given[2]);
          return own.fromLanes([&](unsigned lane) {
            return own.load(op.getType(),
                            elementAddress(own, array, given[0], index, lane));
          });
        });
  }

  Value compute(LoadOp op) {
    TypedValue<ArrayType> array = op.getArray();
    APInt known;
    if (!array.getType().getWritable() &&
        matchPattern(op.getIndex(), m_ConstantInt(&known)))
      return emitter.atEntry([&] {
        Value index = confine(array, emitter.integer(known.getSExtValue()));
        return emitter.load(op.getType(), elementAddress(array, index, 0));
      });
    if (Emitter::isVector(in(op.getIndex())))
      return lookUp(op);
    Value index = confine(array, in(op.getIndex()));
    return emitter.load(array.getDefiningOp<VarOp>()
                            ? emitter.widen(op.getType())
                            : op.getType(),
                        elementAddress(array, index, 0));
  }

  void perform(StoreOp op) {
    Value index = confine(op.getArray(), in(op.getIndex()));
    Value value = in(op.getValue()), mask = emitter.maskOf(op);
    auto blend = [&](Value part, Value test, unsigned lane) {
      Value address = elementAddress(op.getArray(), index, lane);
      emitter.store(
          emitter.select(test, part, emitter.load(part.getType(), address)),
          address);
    };
    if (!Emitter::isVector(index))
      return blend(emitter.spread(value), mask, 0);
    for (unsigned lane = 0; lane < emitter.lanes; ++lane)
      blend(emitter.lane(value, lane), emitter.lane(mask, lane), lane);
  }

  Value compute(StepOp) {
    return emitter.frameWord(offsetof(abi::Frame, step));
  }
  Value compute(RankOp) {
    return emitter.frameWord(offsetof(abi::Frame, rank));
  }
  Value compute(CountOp) { return emitter.count(); }
  Value compute(PositionOp) {
    return emitter.add(emitter.firstPosition(), emitter.laneNumbers());
  }

  Value compute(LiveOp) { return emitter.liveLanes(); }

  Value compute(TallyOp op) {
    emitter.resources.tallies =
        std::max(emitter.resources.tallies, op.getCounter() + 1);
    Value address =
        emitter.advance(emitter.framePointer(offsetof(abi::Frame, tallies)),
                        op.getCounter() * sizeof(int64_t));
    Value total = emitter.loadWord(address);
    Value reached = emitter.convert<arith::ExtUIOp>(emitter.maskOf(op),
                                                    emitter.getI64Type());
    Value before = emitter.fromLanes([&](unsigned lane) {
      return std::exchange(total,
                           emitter.add(total, emitter.lane(reached, lane)));
    });
    emitter.store(total, address);
    return before;
  }

  Value compute(BufferOp op) {
    return emitter.allocateScratch(abi::tileRecords *
                                   bytesOf(op.getType().getElementType()));
  }
  void perform(StashOp op) {
    emitter.store(emitter.spread(in(op.getValue())),
                  emitter.advance(in(op.getBuffer()), emitter.tileOffset,
                                  bytesOf(op.getValue().getType())));
  }

  Value compute(FeatureOp op) {
    return emitter.frameEntry(offsetof(abi::Frame, features), op.getSlot());
  }
  Value compute(QuantileOp op) {
    auto elements = int64_t(op.getFeature().getType().getElements());
    return emitter.callImport(
        "quantile", op.getType(),
        {in(op.getFeature()),
         emitter.confine(in(op.getElement()), emitter.integer(elements)),
         in(op.getProbability())});
  }

  void perform(NotifyOp op) {
    Value notices = emitter.framePointer(offsetof(abi::Frame, notices));
    emitter.store(emitter.integer(1, 8),
                  emitter.advance(notices, op.getSite()));
  }

  Value compute(AnyOp op) { return emitter.any(in(op.getMask())); }
  Value compute(DivOp op) {
    return lowerDivision(emitter, op, op.getIsUnsigned());
  }
  Value compute(RemOp op) {
    return lowerDivision(emitter, op, op.getIsUnsigned());
  }

  // The other ops are in Lowerings.h.
  Value compute(auto op) { return lowerOp(emitter, op); }
  void perform(auto op) { lowerOp(emitter, op); }

  const Uniformity &uniformity;
  Emitter &emitter;
  Override override;
};

LogicalResult checkReady(FunctionOp function) {
  Uniformity uniformity(function);
  WalkResult result = function.walk([&](Operation *op) -> WalkResult {
    bool isInLoop = op->getParentOfType<RecordsOp>() != nullptr;
    if (isa<ServiceOp, InputOp, IndexOp>(op) || (isInLoop && isa<AppendOp>(op)))
      return op->emitOpError("must be removed by an earlier pass");
    if (isInLoop && isa<scf::IfOp, scf::ConditionOp>(op) &&
        uniformity.isVarying(op->getOperand(0)))
      return op->emitOpError(
          "depends on the record; run 'ds-if-convert' first");
    if (auto scatter = dyn_cast<ScatterOp>(op);
        scatter && uniformity.isVarying(scatter.getShare()))
      return op->emitOpError("names a share that depends on the record");
    return success();
  });
  return failure(result.wasInterrupted());
}

struct VectorizePass : impl::VectorizeBase<VectorizePass> {
  using VectorizeBase::VectorizeBase;

  void runOnOperation() override {
    ModuleOp module = getOperation();

    Builder builder(module);
    Resources resources;
    NamedAttrList lanes;
    for (FunctionOp function :
         llvm::make_early_inc_range(module.getOps<FunctionOp>())) {
      if (failed(checkReady(function)))
        return signalPassFailure();
      Uniformity uniformity(function);
      Emitter emitter(function, vectors,
                      chooseLanes(function, vectors, uniformity), resources);
      emitter.outlines = isBulky(function, uniformity);
      Vectorizer(emitter, uniformity).lower(*function.getBody());
      lanes.append(function.getSymName(),
                   builder.getI64IntegerAttr(emitter.lanes));
      function.erase();
    }
    eraseDeadOps(module);
    module->setAttr(lanesAttrName, lanes.getDictionary(&getContext()));
    module->setAttr(scratchAttrName,
                    builder.getI64IntegerAttr(int64_t(resources.scratchBytes)));
    module->setAttr(talliesAttrName,
                    builder.getI64IntegerAttr(int64_t(resources.tallies)));
  }
};

} // namespace

void lowerBlock(Emitter &emitter, Block &block, Override override) {
  Vectorizer(emitter, Uniformity(emitter.source), override).lower(block);
}

} // namespace ds::ir
