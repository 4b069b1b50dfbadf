#ifndef DS_DIALECT_TD
#define DS_DIALECT_TD

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/OpBase.td"

def DS_Dialect : Dialect {
  let name = "ds";
  let summary = "Loops over records that keep, change and summarize them";
  let cppNamespace = "::ds::ir";
  let dependentDialects = ["::mlir::arith::ArithDialect", "::mlir::scf::SCFDialect"];
  let useDefaultAttributePrinterParser = 1;
  let useDefaultTypePrinterParser = 1;
  let hasConstantMaterializer = 1;
}

class DS_Type<string name, string keyword> : TypeDef<DS_Dialect, name> {
  let mnemonic = keyword;
}

def DS_Number : AnyTypeOf<[I1, I8, I16, I32, I64, F16, F32, F64], "number">;

def DS_ArrayType : DS_Type<"Array", "array"> {
  let summary = "A fixed number of scalars";
  let description = [{
    The only kind of storage. An array cannot be aliased or passed on: its value
    is used only by `ds.load` and `ds.store`.
  }];
  let parameters = (ins "uint64_t":$size, "::mlir::Type":$elementType,
                        DefaultValuedParameter<"bool", "false">:$writable);
  let assemblyFormat = "`<` $size `x` $elementType (`,` `writable` `=` $writable^)? `>`";
  let genVerifyDecl = 1;
}

def DS_FeatureType : DS_Type<"Feature", "feature"> {
  let summary = "An array of `moments`, `histogram` or `quantiles`";
  let parameters = (ins StringRefParameter<>:$kind, "uint64_t":$elements,
                        DefaultValuedParameter<"uint64_t", "0">:$bins,
                        DefaultValuedParameter<"bool", "false">:$weighted);
  let assemblyFormat = "`<` $kind `,` struct($elements, $bins, $weighted) `>`";
  let genVerifyDecl = 1;
}

def DS_SelectionType : DS_Type<"Selection", "selection"> {
  let summary = "The positions of the records that a tile keeps";
}

def DS_BufferType : DS_Type<"Buffer", "buffer"> {
  let summary = "One scalar for each record of a tile";
  let parameters = (ins "::mlir::Type":$elementType);
  let assemblyFormat = "`<` $elementType `>`";
}

def DS_FieldAttr : AttrDef<DS_Dialect, "Field"> {
  let mnemonic = "field";
  let summary = "A field as it lies in the application's memory";
  let parameters = (ins StringRefParameter<>:$name, "uint64_t":$components,
                        "::mlir::Type":$elementType, "uint64_t":$strideBytes);
  let assemblyFormat = "`<` $name `,` $components `x` $elementType `,` `stride` $strideBytes `>`";
  let genVerifyDecl = 1;
  let extraClassDeclaration = [{
    uint64_t getElementBytes() const { return getElementType().getIntOrFloatBitWidth() / 8; }
    uint64_t getRecordBytes() const { return getComponents() * getElementBytes(); }
    bool isPacked() const { return getStrideBytes() == getRecordBytes(); }
  }];
}

def DS_MaskedOp : OpInterface<"MaskedOp"> {
  let cppNamespace = "::ds::ir";
  let description = [{
    An op with an effect, which it has only for records whose mask is true.
    If-conversion turns control flow into these masks.
  }];
  let methods = [
    InterfaceMethod<"Null if there is none.", "::mlir::Value", "getMask">,
    InterfaceMethod<"", "::mlir::MutableOperandRange", "getMaskMutable">
  ];
}

#endif
