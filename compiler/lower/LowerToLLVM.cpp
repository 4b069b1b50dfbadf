// One conversion for all the upstream dialects. Their own passes would each
// walk the module again, and run rewrites that this code has no use for.
#include "compiler/lower/Passes.h"

#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h"
#include "mlir/Conversion/LLVMCommon/ConversionTarget.h"
#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Conversion/VectorToLLVM/ConvertVectorToLLVM.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/Transforms/LoweringPatterns.h"
#include "mlir/IR/Iterators.h"
#include "mlir/Rewrite/PatternApplicator.h"
#include "llvm/Config/llvm-config.h"

namespace ds::ir {

#define GEN_PASS_DEF_LOWERTOLLVM
#include "compiler/lower/Passes.h.inc"

namespace {

/// Each of these ops splits its block, and moves all that follows it. Starting
/// from the last keeps that work linear.
LogicalResult lowerControlFlow(Operation *root) {
  SmallVector<Operation *> structured;
  root->walk<WalkOrder::PreOrder, ReverseIterator>([&](Operation *op) {
    if (isa<scf::ForOp, scf::IfOp, scf::WhileOp>(op))
      structured.push_back(op);
  });
  RewritePatternSet patterns(root->getContext());
  populateSCFToControlFlowConversionPatterns(patterns);
  FrozenRewritePatternSet frozen(std::move(patterns));
  PatternApplicator applicator(frozen);
  applicator.applyDefaultCostModel();
  PatternRewriter rewriter(root->getContext());
  return success(llvm::all_of(structured, [&](Operation *op) {
    return succeeded(applicator.matchAndRewrite(op, rewriter));
  }));
}

struct LowerToLLVMPass : impl::LowerToLLVMBase<LowerToLLVMPass> {
  void runOnOperation() override {
    if (failed(convertToLLVM(getOperation())))
      signalPassFailure();
  }
};

} // namespace

LogicalResult convertToLLVM(ModuleOp module, PatternAdder addPatterns) {
  LLVMTypeConverter types(module.getContext());
  RewritePatternSet patterns(module.getContext());
  cf::populateControlFlowToLLVMConversionPatterns(types, patterns);
  arith::populateArithToLLVMConversionPatterns(types, patterns);
  populateVectorToLLVMConversionPatterns(types, patterns);
  LLVMConversionTarget target(*module.getContext());
  target.addLegalOp<ModuleOp>();
  if (addPatterns)
    addPatterns(types, patterns, target);
  ConversionConfig config;
#if LLVM_VERSION_MAJOR >= 22
  config.foldingMode = DialectConversionFoldingMode::Never;
#else
  vector::populateVectorBroadcastLoweringPatterns(patterns);
#endif
  return failure(
      failed(lowerControlFlow(module)) ||
      failed(applyFullConversion(module, target, std::move(patterns), config)));
}

} // namespace ds::ir
