#ifndef DS_OPS_TD
#define DS_OPS_TD

include "dialect/Dialect.td"
include "mlir/IR/OpAsmInterface.td"
include "mlir/IR/SymbolInterfaces.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

class DS_Op<string mnemonic, list<Trait> traits = []> : Op<DS_Dialect, mnemonic, traits>;

class DS_RegionOp<string mnemonic, list<Trait> traits = []>
    : DS_Op<mnemonic, traits # [NoTerminator, SingleBlock, NoRegionArguments]> {
  let regions = (region SizedRegion<1>:$region);
}

def DS_Index : ConfinedAttr<I64Attr, [IntNonNegative]>;
def DS_InRecords : NativeOpTrait<"InRecords"> { let cppNamespace = "::ds::ir"; }
def DS_InOnce : NativeOpTrait<"InOnce"> { let cppNamespace = "::ds::ir"; }
/// The result may differ from record to record, whatever the operands.
def DS_Varying : NativeOpTrait<"Varying"> { let cppNamespace = "::ds::ir"; }

class DS_IsElementOf<string container, string element, string type>
    : TypesMatchWith<element # " is an element of " # container, container, element,
                     "::llvm::cast<" # type # ">($_self).getElementType()">;

// Structure

def DS_FunctionOp : DS_RegionOp<"function", [IsolatedFromAbove, Symbol]> {
  let summary = "One entry point of a kernel, for one layout";
  let description = [{
    Holds a `ds.service` for each service that it runs. After fusion it holds
    their one `ds.records` or `ds.once`.
  }];
  let arguments = (ins SymbolNameAttr:$sym_name,
                       TypedArrayAttrBase<DS_FieldAttr, "fields">:$layout);
  let assemblyFormat = "$sym_name $layout attr-dict-with-keyword $region";
  let extraClassDeclaration = [{
    std::optional<uint64_t> findField(::llvm::StringRef name);
    FieldAttr getField(uint64_t index);
  }];
}

def DS_ServiceOp : DS_RegionOp<"service", [HasParent<"FunctionOp">]> {
  let summary = "A chain of operators, and the fields that it stores";
  let description = [{
    Holds any number of `ds.records`, each of which sees what the one before it
    kept, or a single `ds.once`. The stored fields go to consecutive columns.
  }];
  let arguments = (ins DS_Index:$service, StrArrayAttr:$stores, DS_Index:$firstColumn);
  let assemblyFormat = "$service `stores` $stores `from` $firstColumn attr-dict-with-keyword $region";
  let hasVerifier = 1;
}

def DS_RecordsOp : DS_RegionOp<"records", [ParentOneOf<["FunctionOp", "ServiceOp"]>]> {
  let summary = "Runs its body for each record";
  let description = [{
    The body is written for one record, and no value passes from one record to
    the next. That is what lets any such loop be fused and vectorized.
  }];
  let assemblyFormat = "attr-dict-with-keyword $region";
}

def DS_ProbeOp : DS_RegionOp<"probe", [HasParent<"FunctionOp">]> {
  let summary = "Ends the function unless some record of the tile is wanted";
  let description = [{
    Its body runs for each record, as that of `ds.records` does, until its last
    op, a `ds.wanted`, is given true.
  }];
  let assemblyFormat = "attr-dict-with-keyword $region";
  let hasVerifier = 1;
}

def DS_SieveOp : DS_RegionOp<"sieve", [HasParent<"FunctionOp">]> {
  let summary = "Strikes from the tile each group of records in which none is wanted";
  let description = [{
    Its body ends with a `ds.wanted`. Later sieves, and `ds.records`, run only for
    the groups that are left.
  }];
  let assemblyFormat = "attr-dict-with-keyword $region";
  let hasVerifier = 1;
}

def DS_SurveyOp : DS_RegionOp<"survey", [HasParent<"FunctionOp">]> {
  let summary = "Shows the driver which records pass each condition, if it asks";
  let description = [{
    Its attributes are the fields that the function's loop reads, and an estimate
    of that loop's instructions.
  }];
  let arguments = (ins DenseI32ArrayAttr:$fields, DS_Index:$cost);
  let assemblyFormat = "$fields `cost` $cost attr-dict-with-keyword $region";
}

def DS_PassesOp : DS_Op<"passes", [HasParent<"SurveyOp">]> {
  let summary = "Says whether the current record passes the conditions on some fields";
  let arguments = (ins DS_Index:$number, I1:$condition, DenseI32ArrayAttr:$fields,
                       DS_Index:$cost);
  let assemblyFormat = "$number `if` $condition $fields `cost` $cost attr-dict";
}

def DS_WantedOp : DS_Op<"wanted", [ParentOneOf<["ProbeOp", "SieveOp"]>]> {
  let summary = "Says whether the current record could have any effect";
  let arguments = (ins I1:$condition);
  let assemblyFormat = "$condition attr-dict";
}

def DS_OnceOp : DS_RegionOp<"once", [ParentOneOf<["FunctionOp", "ServiceOp"]>]> {
  let summary = "Runs its body once: a `block` or `specialize` body";
  let assemblyFormat = "attr-dict-with-keyword $region";
}

// Storage

def DS_VarOp : DS_Op<"var"> {
  let summary = "A variable, zeroed each time that this op is reached";
  let results = (outs Res<DS_ArrayType, "", [MemAlloc]>:$array);
  let assemblyFormat = "attr-dict `:` qualified(type($array))";
}

def DS_OutputOp : DS_Op<"output"> {
  let summary = "A variable that becomes a field of each record kept";
  let arguments = (ins StrAttr:$field);
  let results = (outs DS_ArrayType:$array);
  let assemblyFormat = "$field attr-dict `:` qualified(type($array))";
  let hasVerifier = 1;
}

def DS_ParamOp : DS_Op<"param", [Pure]> {
  let summary = "A param, an attribute or a statistic, passed at run time";
  let description = [{
    Only a `specialize` body's params are writable.
  }];
  let arguments = (ins StrAttr:$label, DS_Index:$argument);
  let results = (outs DS_ArrayType:$array);
  let assemblyFormat = "$label `at` $argument attr-dict `:` qualified(type($array))";
  let hasVerifier = 1;
}

def DS_TableOp : DS_Op<"table", [Pure]> {
  let summary = "A constant array";
  let arguments = (ins ElementsAttr:$values);
  let results = (outs DS_ArrayType:$array);
  let assemblyFormat = "$values attr-dict `->` qualified(type($array))";
  let hasVerifier = 1;
}

def DS_LoadOp : DS_Op<"load", [DS_IsElementOf<"array", "value", "ArrayType">,
                               DeclareOpInterfaceMethods<MemoryEffectsOpInterface>]> {
  let summary = "Reads an element";
  let description = [{
    An index outside the array is memory-safe, and gives an unspecified element.
    Reporting it is the job of `ds.check`.
  }];
  let arguments = (ins DS_ArrayType:$array, I64:$index);
  let results = (outs DS_Number:$value);
  let assemblyFormat = "$array `[` $index `]` attr-dict `:` qualified(type($array))";
  let hasFolder = 1;
}

def DS_StoreOp : DS_Op<"store", [DS_MaskedOp, DS_IsElementOf<"array", "value", "ArrayType">]> {
  let summary = "Writes an element; as safe as `ds.load`";
  let arguments = (ins DS_Number:$value, Arg<DS_ArrayType, "", [MemWrite]>:$array,
                       I64:$index, Optional<I1>:$mask);
  let assemblyFormat = "$value `,` $array `[` $index `]` (`if` $mask^)? attr-dict `:` qualified(type($array))";
  let hasVerifier = 1;
}

// Reading records

def DS_InputOp : DS_Op<"input", [Pure, DS_Varying]> {
  let summary = "A component of a field, by name";
  let description = [{
    The field is an earlier operator's output, or else part of the layout. In a
    `ds.once`, the record is given.
  }];
  let arguments = (ins StrAttr:$field, I64:$component, Optional<I64>:$record);
  let results = (outs DS_Number:$value);
  let assemblyFormat = "$field `[` $component `]` (`of` $record^)? attr-dict `:` type($value)";
  let hasVerifier = 1;
}

def DS_ReadOp : DS_Op<"read", [Pure, DS_Varying]> {
  let summary = "A component of a field, by its place in memory";
  let description = [{
    A component or a record out of range is memory-safe, as for `ds.load`.
  }];
  let arguments = (ins DS_Index:$field, DS_Index:$components, DS_Index:$strideBytes,
                       I64:$component, Optional<I64>:$record);
  let results = (outs DS_Number:$value);
  let assemblyFormat = [{
    $field `[` $component `in` $components `]` `stride` $strideBytes (`of` $record^)?
    attr-dict `:` type($value)
  }];
  let hasVerifier = 1;
}

class DS_ValueOp<string mnemonic, string what, Type type, list<Trait> traits = []>
    : DS_Op<mnemonic, traits # [Pure]> {
  let summary = what;
  let results = (outs type:$value);
  let assemblyFormat = "attr-dict";
}

def DS_StepOp : DS_ValueOp<"step", "The step's number", I64>;
def DS_RankOp : DS_ValueOp<"rank", "The block's rank", I64>;
def DS_CountOp : DS_ValueOp<"count", "The number of records in the block", I64, [DS_InOnce]>;
def DS_PositionOp : DS_ValueOp<"position", "The record's place in the function's input", I64,
                               [DS_InRecords, DS_Varying]>;
def DS_IndexOp : DS_ValueOp<"index", "The record's place among those that reach its operator",
                            I64, [DS_InRecords, DS_Varying]>;
def DS_LiveOp : DS_ValueOp<"live", "False for the padding after the last record", I1,
                           [DS_InRecords, DS_Varying]>;

def DS_TallyOp : DS_Op<"tally", [DS_MaskedOp, DS_InRecords, DS_Varying]> {
  let summary = "How many earlier records reached this op";
  let arguments = (ins DS_Index:$counter, Optional<I1>:$mask);
  let results = (outs I64:$value);
  let assemblyFormat = "$counter (`if` $mask^)? attr-dict";
}

// Keeping records

def DS_EmitOp : DS_Op<"emit"> {
  let summary = "Keeps a record";
  let description = [{
    In `ds.records`, keeps the current record, with its outputs as they stand
    when the body ends. In `ds.once`, appends the given one, with the outputs as
    they stand now.
  }];
  let arguments = (ins Optional<I64>:$record);
  let assemblyFormat = "($record^)? attr-dict";
  let hasVerifier = 1;
}

defvar DS_SourcesText = [{
    There is one source for each column: the name of a field to copy, or the
    number of components to take from the operands.
}];

def DS_AppendOp : DS_Op<"append", [AttrSizedOperandSegments]> {
  let summary = "Adds a record to a service's columns, if it is kept";
  let description = DS_SourcesText # [{
    A record that finds the columns full is dropped.
  }];
  let arguments = (ins DS_Index:$service, DS_Index:$firstColumn, ArrayAttr:$sources,
                       I1:$kept, Optional<I64>:$record, Variadic<DS_Number>:$values);
  let assemblyFormat = [{
    $service `from` $firstColumn $sources (`of` $record^)? `if` $kept
    (`with` $values^ `:` type($values))? attr-dict
  }];
  let hasVerifier = 1;
}

def DS_SelectionOp : DS_Op<"selection", [HasParent<"FunctionOp">]> {
  let summary = "An empty selection";
  let results = (outs DS_SelectionType:$selection);
  let assemblyFormat = "attr-dict";
}

def DS_SelectOp : DS_Op<"select", [HasParent<"RecordsOp">]> {
  let summary = "Adds the current record to a selection, if it is kept";
  let arguments = (ins DS_SelectionType:$selection, I1:$kept);
  let assemblyFormat = "$selection `if` $kept attr-dict";
}

def DS_PackOp : DS_Op<"pack", [HasParent<"RecordsOp">]> {
  let summary = "Appends a scalar to a column from within the loop, if it is kept";
  let description = [{
    Its place is given by the selection's size, so it precedes the `ds.select`.
  }];
  let arguments = (ins DS_Number:$value, DS_Index:$service, DS_Index:$column,
                       DS_SelectionType:$selection, I1:$kept);
  let assemblyFormat = [{
    $value `,` $service `column` $column `of` $selection `if` $kept attr-dict `:` type($value)
  }];
}

def DS_BufferOp : DS_Op<"buffer", [HasParent<"FunctionOp">]> {
  let summary = "Room for one computed scalar of each record in a tile";
  let results = (outs DS_BufferType:$buffer);
  let assemblyFormat = "attr-dict `:` qualified(type($buffer))";
}

def DS_StashOp : DS_Op<"stash", [HasParent<"RecordsOp">,
                                 DS_IsElementOf<"buffer", "value", "BufferType">]> {
  let summary = "Writes the current record's place in a buffer";
  let arguments = (ins DS_Number:$value, DS_BufferType:$buffer);
  let assemblyFormat = "$value `,` $buffer attr-dict `:` qualified(type($buffer))";
}

def DS_GatherOp : DS_Op<"gather", [HasParent<"FunctionOp">, AttrSizedOperandSegments]> {
  let summary = "Copies a tile's selected records, or all of them, to columns";
  let description = DS_SourcesText # [{
    A count of 0 stands for a column that `ds.pack` has filled. A `dense` gather
    expects many records, and is unrolled.
  }];
  let arguments = (ins DS_Index:$service, DS_Index:$firstColumn, ArrayAttr:$sources,
                       Optional<DS_SelectionType>:$selection, Variadic<DS_BufferType>:$buffers,
                       UnitAttr:$isDense);
  let assemblyFormat = [{
    (`dense` $isDense^)? $service `from` $firstColumn $sources (`of` $selection^)?
    (`with` $buffers^ `:` qualified(type($buffers)))? attr-dict
  }];
  let hasVerifier = 1;
}

def DS_PrefetchOp : DS_Op<"prefetch", [ParentOneOf<["RecordsOp", "ProbeOp", "SieveOp"]>]> {
  let summary = "Asks for a field's later records";
  let description = [{
    If services are listed, the field is only copied, and is asked for only while
    they keep enough records to need most of its cache lines.
  }];
  let arguments = (ins StrAttr:$field, DenseI64ArrayAttr:$services);
  let assemblyFormat = "$field `for` $services attr-dict";
  let hasVerifier = 1;
}

def DS_PutOp : DS_Op<"put", [DS_InOnce]> {
  let summary = "Writes to a column of scalars, and extends it with zeros to there";
  let arguments = (ins DS_Index:$service, DS_Number:$value, I64:$index);
  let assemblyFormat = "$value `,` $service `[` $index `]` attr-dict `:` type($value)";
}

def DS_GetOp : DS_Op<"get", [DS_InOnce, MemoryEffects<[MemRead]>]> {
  let summary = "Reads from a column of scalars; zero past its end";
  let arguments = (ins DS_Index:$service, I64:$index);
  let results = (outs DS_Number:$value);
  let assemblyFormat = "$service `[` $index `]` attr-dict `:` type($value)";
}

// Features

def DS_FeatureOp : DS_Op<"feature", [Pure]> {
  let summary = "Names a feature";
  let arguments = (ins StrAttr:$label, DS_Index:$slot);
  let results = (outs DS_FeatureType:$feature);
  let assemblyFormat = "$label `at` $slot attr-dict `:` qualified(type($feature))";
}

def DS_ObserveOp : DS_Op<"observe", [DS_MaskedOp]> {
  let summary = "Adds a weighted value to one element of a feature";
  let arguments = (ins DS_FeatureType:$feature, I64:$element, F64:$value, F64:$weight,
                       Optional<I1>:$mask);
  let assemblyFormat = [{
    $feature `[` $element `]` `,` $value `,` $weight (`if` $mask^)? attr-dict `:`
    qualified(type($feature))
  }];
  let hasVerifier = 1;
}

def DS_CovaryOp : DS_Op<"covary", [DS_MaskedOp]> {
  let summary = "Adds two components of a vector to their covariance";
  let description = [{
    Pairs of a feature's elements are numbered (0, 1), (0, 2), ... (1, 2), from 0.
  }];
  let arguments = (ins DS_FeatureType:$feature, DS_Index:$pair, F64:$x, F64:$y, F64:$weight,
                       Optional<I1>:$mask);
  let assemblyFormat = [{
    $feature `[` $pair `]` `,` $x `,` $y `,` $weight (`if` $mask^)? attr-dict `:`
    qualified(type($feature))
  }];
  let hasVerifier = 1;
}

def DS_LocateOp : DS_Op<"locate", [DS_MaskedOp, AttrSizedOperandSegments]> {
  let summary = "Keeps a value's label if that is the element's least or greatest";
  let arguments = (ins DS_FeatureType:$feature, I64:$element, F64:$value, F64:$weight,
                       Variadic<F64>:$label, Optional<I1>:$mask);
  let assemblyFormat = [{
    $feature `[` $element `]` `,` $value `,` $weight `at` `(` $label `)` (`if` $mask^)? attr-dict `:`
    qualified(type($feature))
  }];
}

def DS_RangeOp : DS_Op<"range", [DS_InOnce]> {
  let summary = "Sets a histogram's bounds";
  let arguments = (ins DS_FeatureType:$feature, F64:$lo, F64:$hi);
  let assemblyFormat = "$feature `,` $lo `,` $hi attr-dict `:` qualified(type($feature))";
  let hasVerifier = 1;
}

def DS_QuantileOp : DS_Op<"quantile", [Pure, DS_InOnce]> {
  let summary = "A quantile of a merged feature";
  let arguments = (ins DS_FeatureType:$feature, I64:$element, F64:$probability);
  let results = (outs F64:$value);
  let assemblyFormat = "$feature `[` $element `]` `,` $probability attr-dict `:` qualified(type($feature))";
  let hasVerifier = 1;
}

// Reductions

def DS_ScatterOp : DS_Op<"scatter", [DS_MaskedOp, DS_InRecords, AttrSizedOperandSegments]> {
  let summary = "Adds weighted values to one row of a service's table";
  let description = [{
    The row's key is `base` plus `slot`, a whole number within 2^51 of 0. The row
    counts the weight, and keeps of each value what its entry in `sums` says, in
    the bits of `ds::Sums`. A weight of zero or NaN has no effect.

    A record may have `shares` rows. Each run of the op names one of those, the
    same for all records, and takes the place of any earlier run that named it.
    Rows are changed in the order of the records, and then of their shares. A
    service's scatter ops all have the same attributes.
  }];
  let arguments = (ins DS_Index:$service, DS_Index:$shares, DenseI8ArrayAttr:$sums,
                       I64:$share, I64:$base, F64:$slot, F64:$weight,
                       Variadic<F64>:$values, Optional<I1>:$mask);
  let assemblyFormat = [{
    $service `share` $share `of` $shares `at` $base `,` $slot `weight` $weight
    $sums `(` $values `)` (`if` $mask^)? attr-dict
  }];
  let hasVerifier = 1;
}

// Faults and notices

def DS_CheckOp : DS_Op<"check", [DS_MaskedOp]> {
  let summary = "Notes a fault unless a condition holds";
  let description = [{
    The first fault of the lowest record is kept, with the value at fault.
    Execution goes on: every op is safe whether or not its check held.
  }];
  let arguments = (ins I1:$holds, DS_Index:$service, DS_Index:$site, I64:$value,
                       I64:$record, Optional<I1>:$mask);
  let assemblyFormat = [{
    $holds `service` $service `site` $site `value` $value `record` $record (`if` $mask^)? attr-dict
  }];
}

def DS_FaultedOp : DS_Op<"faulted", [DS_InRecords, MemoryEffects<[MemRead]>]> {
  let summary = "True only if an earlier record of the service has faulted";
  let description = [{
    Such a service skips its loops, so that it cannot hold up the others.
  }];
  let arguments = (ins DS_Index:$service);
  let results = (outs I1:$value);
  let assemblyFormat = "$service attr-dict";
}

def DS_NotifyOp : DS_Op<"notify", [DS_InOnce]> {
  let summary = "Raises a signal or a warning";
  let arguments = (ins DS_Index:$site);
  let assemblyFormat = "$site attr-dict";
}

// Arithmetic that is defined for every operand, and so can be speculated

def DS_AnyOp : DS_Op<"any", [Pure, DS_InRecords]> {
  let summary = "Whether a mask is true for any of the records that run together";
  let arguments = (ins I1:$mask);
  let results = (outs I1:$value);
  let assemblyFormat = "$mask attr-dict";
}

class DS_DivisionOp<string mnemonic, string what>
    : DS_Op<mnemonic, [Pure, SameOperandsAndResultType]> {
  let summary = what;
  let description = [{
    Never traps: overflow wraps, and a divisor of zero gives an unspecified value.
  }];
  let arguments = (ins AnySignlessInteger:$lhs, AnySignlessInteger:$rhs, UnitAttr:$isUnsigned);
  let results = (outs AnySignlessInteger:$value);
  let assemblyFormat = "(`unsigned` $isUnsigned^)? $lhs `,` $rhs attr-dict `:` type($value)";
  let hasFolder = 1;
}

def DS_DivOp : DS_DivisionOp<"div", "An integer quotient">;
def DS_RemOp : DS_DivisionOp<"rem", "An integer remainder">;

def DS_SaturateOp : DS_Op<"saturate", [Pure]> {
  let summary = "Truncates a float to the nearest integer in range; NaN gives 0";
  let arguments = (ins AnyFloat:$operand, UnitAttr:$isUnsigned);
  let results = (outs AnySignlessInteger:$value);
  let assemblyFormat = "(`unsigned` $isUnsigned^)? $operand attr-dict `:` type($operand) `to` type($value)";
}

def DS_MathOp : DS_Op<"math", [Pure, SameOperandsAndResultType]> {
  let summary = "A function of `<math.h>`";
  let description = [{
    Unlike the ops of the `math` dialect it is never folded, because the
    compiler's own C library could round otherwise than the kernel's. With
    `gpu`, it is rounded as on a GPU.
  }];
  let arguments = (ins StrAttr:$function, Variadic<AnyTypeOf<[F32, F64]>>:$arguments,
                       UnitAttr:$gpu);
  let results = (outs AnyTypeOf<[F32, F64]>:$value);
  let assemblyFormat = "$function `(` $arguments `)` attr-dict `:` type($value)";
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    /// Whether it is an instruction, and not a call.
    bool isInline();
  }];
}

#endif
