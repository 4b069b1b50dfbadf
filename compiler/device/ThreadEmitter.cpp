#include "compiler/device/ThreadEmitter.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"

namespace ds::ir {

ThreadEmitter::ThreadEmitter(FunctionOp source, const Sweep &sweep,
                             const Image &image, Resources &resources)
    : Emitter(source, Isa::Scalar, 1, resources), sweep(sweep), image(image) {
  Block &body = *getBlock();
  sweepAddress = body.addArgument(pointerType, getLoc());
  first = body.addArgument(getI64Type(), getLoc());
  end = body.addArgument(getI64Type(), getLoc());
  cast<LLVM::LLVMFuncOp>(body.getParentOp())
      .setFunctionType(LLVM::LLVMFunctionType::get(
          getType<LLVM::LLVMVoidType>(),
          llvm::to_vector(body.getArgumentTypes())));
  thread = atEntry([&] {
    return make<arith::IndexCastUIOp>(getI64Type(),
                                      make<gpu::ThreadIdOp>(gpu::Dimension::x));
  });
  block = atEntry([&] {
    return make<arith::IndexCastUIOp>(getI64Type(),
                                      make<gpu::BlockIdOp>(gpu::Dimension::x));
  });
  // Each thread notes its own first fault.
  replaceFrameMember(
      offsetof(abi::Frame, services),
      allocatePrivate(image.services.size() * sizeof(abi::ServiceState)));
  for (const Sink &sink : sweep.sinks)
    store(integer(abi::noFault),
          serviceState(sink.service, offsetof(abi::ServiceState, faultRecord)));
  replaceFrameMember(offsetof(abi::Frame, first),
                     atEntry([&] { return integer(0); }));
}

void ThreadEmitter::call(const Twine &name, ValueRange arguments) {
  callImport(name, getType<LLVM::LLVMVoidType>(), arguments);
}

void ThreadEmitter::barrier() { make<gpu::BarrierOp>(); }

Value ThreadEmitter::sweepWord(size_t offset) {
  return atEntry([&] { return loadWord(advance(sweepAddress, offset)); });
}

Value ThreadEmitter::sweepElement(size_t offset, uint64_t index,
                                  size_t elementBytes) {
  return atEntry([&] {
    return advance(load(pointerType, advance(sweepAddress, offset)),
                   index * elementBytes);
  });
}

int64_t ThreadEmitter::sinkOf(uint64_t service) const {
  return std::ranges::find(sweep.sinks, service, &Sink::service) -
         sweep.sinks.begin();
}

Value ThreadEmitter::allocatePrivate(uint64_t sizeBytes) {
  return atEntry([&] {
    return make<LLVM::AllocaOp>(
        pointerType, LLVM::LLVMArrayType::get(getI8Type(), sizeBytes),
        integer(1), sizeof(int64_t));
  });
}

Value ThreadEmitter::allocateShared(uint64_t sizeBytes) {
  return atEntry([&] {
    OpBuilder outside(getBlock()->getParentOp());
    auto global = LLVM::GlobalOp::create(
        outside, getLoc(), LLVM::LLVMArrayType::get(getI8Type(), sizeBytes),
        false, LLVM::Linkage::Internal,
        "shared" + std::to_string(resources.globals++), Attribute(),
        sizeof(int64_t), sharedSpace);
    return make<LLVM::AddrSpaceCastOp>(pointerType,
                                       make<LLVM::AddressOfOp>(global));
  });
}

} // namespace ds::ir
