// Makes constants of what is known when a kernel is compiled.
//
//   ds.input "x"[%c]          becomes   ds.read 1[%c in 3] stride 24
//   ds.param "box.lo" at 0    becomes   ds.table dense<[0.0, 0.0, 0.0]>
#include "dialect/Passes.h"

namespace ds::ir {

#define GEN_PASS_DEF_BINDLAYOUT
#define GEN_PASS_DEF_FOLDPARAMS
#include "dialect/Passes.h.inc"

namespace {

LogicalResult bind(InputOp input) {
  auto function = input->getParentOfType<FunctionOp>();
  std::optional<uint64_t> index = function.findField(input.getField());
  if (!index)
    return input.emitOpError("names a field that is not in the layout");
  FieldAttr field = function.getField(*index);
  if (field.getElementType() != input.getType())
    return input.emitOpError("does not have the type of ") << field;
  IRRewriter(input).replaceOpWithNewOp<ReadOp>(
      input, input.getType(), *index, field.getComponents(),
      field.getStrideBytes(), input.getComponent(), input.getRecord());
  return success();
}

struct BindLayoutPass : impl::BindLayoutBase<BindLayoutPass> {
  void runOnOperation() override {
    getOperation().walk([&](InputOp input) {
      if (failed(bind(input)))
        signalPassFailure();
    });
  }
};

struct FoldParamsPass : impl::FoldParamsBase<FoldParamsPass> {
  void runOnOperation() override {
    auto values = getOperation()->getAttrOfType<DictionaryAttr>(valuesAttrName);
    if (!values)
      return;
    getOperation().walk([&](ParamOp param) {
      auto value = values.getAs<ElementsAttr>(param.getLabel());
      if (value && !param.getType().getWritable())
        IRRewriter(param).replaceOpWithNewOp<TableOp>(param, param.getType(),
                                                      value);
    });
    getOperation()->removeAttr(valuesAttrName);
  }
};

} // namespace
} // namespace ds::ir
