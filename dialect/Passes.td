#ifndef DS_PASSES_TD
#define DS_PASSES_TD

include "mlir/Pass/PassBase.td"

class DS_Pass<string name> : Pass<name, "::mlir::ModuleOp"> {
  let dependentDialects = ["::ds::ir::DSDialect"];
}

def Fuse : DS_Pass<"ds-fuse"> {
  let summary = "Merge every operator of every service, and the marshal, into one loop";
}

def BindLayout : DS_Pass<"ds-bind-layout"> {
  let summary = "Turn fields' names into constant places and strides";
}

def FoldParams : DS_Pass<"ds-fold-params"> {
  let summary = "Replace params by the values in the module's `ds.values`";
}

def Simplify : DS_Pass<"ds-simplify"> {
  let summary = "Promote variables to values, fold constants and unroll short loops";
}

def ProveChecks : DS_Pass<"ds-prove-checks"> {
  let summary = "Remove the checks that always hold";
}

def IfConvert : DS_Pass<"ds-if-convert"> {
  let summary = "Replace control flow that depends on the record by masks";
}

def Survey : DS_Pass<"ds-survey"> {
  let summary = "Let the driver measure how many records pass each condition";
}

def Sift : DS_Pass<"ds-sift"> {
  let summary = "Test the conditions in a function's `ds.sieve` first, and run its loop only where they pass";
}

def Compact : DS_Pass<"ds-compact"> {
  let summary = "Split appending into selecting, in the loop, and gathering, after it";
  let options = [
    ListOption<"dense", "dense", "uint64_t", "Services whose scalar columns are packed in the loop">
  ];
}

#endif
