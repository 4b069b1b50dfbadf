// Before:                          After:
//   ds.service 0 stores ["x","y"]    ds.records {
//     ds.records {                     %kept = ds.var; %y = ds.var
//       %y = ds.output "y"             ... ds.store true, %kept
//       ... ds.emit                    scf.if (ds.load %kept) {
//     }                                  ... ds.load %y
//     ds.records {                     }
//       ... ds.input "y"               ds.append 0 ["x", 1] if ... with ...
//     }                                ... the next service, likewise
//   ds.service 1 ...                 }
#include "dialect/CodeBuilder.h"
#include "dialect/Passes.h"

#include "llvm/ADT/StringMap.h"

namespace ds::ir {

#define GEN_PASS_DEF_FUSE
#include "dialect/Passes.h.inc"

namespace {

/// Moves one service's operators to the builder's place in the shared loop.
class ServiceFuser {
public:
  ServiceFuser(ServiceOp service, CodeBuilder &builder, uint64_t &tallies)
      : service(service), builder(builder), tallies(tallies) {}

  LogicalResult fuseRecords() {
    Value kept = builder.integer(1, 1);
    bool isFirst = true;
    for (RecordsOp records : service.getOps<RecordsOp>()) {
      Block &body = *records.getBody();
      if (failed(forwardInputs(body)))
        return failure();
      declareOutputs(body);
      Value flag = builder.make<VarOp>(
          builder.getType<ArrayType>(1, builder.getI1Type(), true));
      body.walk([&](EmitOp emit) {
        CodeBuilder here(emit.getLoc(), emit);
        here.make<StoreOp>(here.integer(1, 1), flag, here.integer(0), Value());
        emit.erase();
      });
      resolveIndex(body, std::exchange(isFirst, false));

      Block *reached = builder.make<scf::IfOp>(kept, false).thenBlock();
      reached->getOperations().splice(reached->begin(), body.getOperations());
      kept = builder.make<LoadOp>(flag, builder.integer(0));
    }
    return append(kept, Value());
  }

  LogicalResult fuseOnce() {
    Block &body = *cast<OnceOp>(service.getBody()->front()).getBody();
    declareOutputs(body);
    Block *target = builder.getBlock();
    target->getOperations().splice(target->end(), body.getOperations());
    WalkResult result = target->walk([&](EmitOp emit) -> WalkResult {
      builder.setInsertionPoint(emit);
      LogicalResult appended = append(builder.integer(1, 1), emit.getRecord());
      emit.erase();
      return appended;
    });
    return failure(result.wasInterrupted());
  }

private:
  LogicalResult forwardInputs(Block &body) {
    WalkResult result = body.walk([&](InputOp input) -> WalkResult {
      Value array = outputs.lookup(input.getField());
      if (!array)
        return success();
      if (cast<ArrayType>(array.getType()).getElementType() != input.getType())
        return input.emitOpError("does not have the type of the output");
      IRRewriter(input).replaceOpWithNewOp<LoadOp>(input, array,
                                                   input.getComponent());
      return success();
    });
    return failure(result.wasInterrupted());
  }

  /// Outputs outlive their operator, so they are declared outside its body.
  void declareOutputs(Block &body) {
    for (OutputOp output :
         llvm::make_early_inc_range(body.getOps<OutputOp>())) {
      Value array = VarOp::create(builder, output.getLoc(), output.getType());
      outputs[output.getField()] = array;
      output.replaceAllUsesWith(array);
      output.erase();
    }
  }

  /// Every record reaches the first operator; the others must count.
  void resolveIndex(Block &body, bool isFirst) {
    Value shared;
    body.walk([&](IndexOp op) {
      OpBuilder top = OpBuilder::atBlockBegin(&body);
      if (!shared && isFirst)
        shared = PositionOp::create(top, op.getLoc());
      else if (!shared)
        shared = TallyOp::create(top, op.getLoc(), tallies++, Value());
      op.replaceAllUsesWith(shared);
      op.erase();
    });
  }

  LogicalResult append(Value kept, Value record) {
    SmallVector<Attribute> sources;
    SmallVector<Value> values;
    for (auto name : service.getStores().getAsRange<StringAttr>()) {
      if (Value array = outputs.lookup(name)) {
        auto size = int64_t(cast<ArrayType>(array.getType()).getSize());
        sources.push_back(builder.getI64IntegerAttr(size));
        for (int64_t i = 0; i < size; ++i)
          values.push_back(builder.make<LoadOp>(array, builder.integer(i)));
      } else if (service.getParentOp().findField(name)) {
        sources.push_back(name);
      } else {
        return service.emitOpError("stores ")
               << name << ", which is neither a field nor an output";
      }
    }
    builder.make<AppendOp>(service.getService(), service.getFirstColumn(),
                           builder.getArrayAttr(sources), kept, record, values);
    return success();
  }

  ServiceOp service;
  CodeBuilder &builder;
  uint64_t &tallies;
  llvm::StringMap<Value> outputs;
};

LogicalResult fuse(FunctionOp function, uint64_t &tallies) {
  SmallVector<ServiceOp> services(function.getOps<ServiceOp>());
  if (services.empty())
    return success();
  bool runsOnce = llvm::any_of(services, [](ServiceOp service) {
    return !service.getOps<OnceOp>().empty();
  });
  if (runsOnce && services.size() > 1)
    return function.emitOpError("cannot fuse a 'ds.once' with another service");

  CodeBuilder builder(function.getLoc(), services.front());
  Operation *fused = runsOnce ? builder.make<OnceOp>()
                              : builder.make<RecordsOp>().getOperation();
  builder.createBlock(&fused->getRegion(0));
  for (ServiceOp service : services) {
    builder.setLoc(service.getLoc());
    ServiceFuser fuser(service, builder, tallies);
    if (failed(runsOnce ? fuser.fuseOnce() : fuser.fuseRecords()))
      return failure();
    service.erase();
  }
  return success();
}

struct FusePass : impl::FuseBase<FusePass> {
  void runOnOperation() override {
    uint64_t tallies = 0;
    for (FunctionOp function : getOperation().getOps<FunctionOp>())
      if (failed(fuse(function, tallies)))
        return signalPassFailure();
  }
};

} // namespace
} // namespace ds::ir
