// RUN: ds-opt %s --ds-vectorize --split-input-file --verify-diagnostics | FileCheck %s
// RUN: ds-opt %s --ds-vectorize=isa=scalar --split-input-file --verify-diagnostics \
// RUN:   | FileCheck %s --check-prefix=SCALAR --implicit-check-not=vector
// RUN: ds-opt %s --ds-vectorize --ds-lower-to-llvm --split-input-file --verify-diagnostics \
// RUN:   | FileCheck %s --check-prefix=LLVM --implicit-check-not=arith. --implicit-check-not=scf.

// Interleaved records are loaded in pairs, and what all share stays scalar.
// CHECK:  llvm.func @f(%{{.*}}: !llvm.ptr)
// CHECK:  scf.for
// CHECK:    llvm.load {{.*}} -> vector<2xf64>
// CHECK:    vector.shuffle {{.*}} [1, 4, 3, 6]
// CHECK:    arith.sitofp {{.*}} : i64 to f64
// CHECK:    llvm.call @ds.exp.f64x4
// CHECK:    arith.cmpf olt, {{.*}} : vector<4xf64>
// CHECK:    llvm.ctpop
// SCALAR: llvm.call @ds.exp.f64(
// LLVM:   llvm.fcmp "olt"
ds.function @f [#ds.field<"x", 3 x f64, stride 24>] {
  %selection = ds.selection
  ds.records {
    %one = arith.constant 1 : i64
    %x = ds.read 0[%one in 3] stride 24 : f64
    %step = ds.step
    %limit = arith.sitofp %step : i64 to f64
    %y = ds.math "exp"(%x) : f64
    %kept = arith.cmpf olt, %y, %limit : f64
    ds.select %selection if %kept
  }
  ds.gather 0 from 0 ["x"] of %selection
}

// -----

ds.function @f [] {
  ds.records {
    %live = ds.live
    // expected-error @+1 {{run 'ds-if-convert' first}}
    scf.if %live {
    }
  }
}

// -----

ds.function @f [] {
  // expected-error @+1 {{must be removed by an earlier pass}}
  ds.service 0 stores [] from 0 {}
}
