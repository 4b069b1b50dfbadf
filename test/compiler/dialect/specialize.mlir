// RUN: ds-opt %s --ds-bind-layout --ds-fold-params --ds-simplify --split-input-file \
// RUN:   --verify-diagnostics | FileCheck %s

// CHECK-NOT: ds.values
// CHECK-DAG: %[[X:.*]] = ds.read 1[%{{.*}} in 3] stride 40 : f64
// CHECK-DAG: %[[LO:.*]] = arith.constant 2.5
// CHECK-DAG: ds.param "hi"
// CHECK:     arith.cmpf oge, %[[X]], %[[LO]]
module attributes {ds.values = {lo = dense<[1.5, 2.5]> : tensor<2xf64>}} {
  ds.function @f [#ds.field<"id", 1 x i32, stride 40>, #ds.field<"x", 3 x f64, stride 40>] {
    ds.records {
      %one = arith.constant 1 : i64
      %los = ds.param "lo" at 0 : !ds.array<2 x f64>
      %his = ds.param "hi" at 1 : !ds.array<2 x f64>
      %x = ds.input "x"[%one] : f64
      %lo = ds.load %los[%one] : !ds.array<2 x f64>
      %hi = ds.load %his[%one] : !ds.array<2 x f64>
      %above = arith.cmpf oge, %x, %lo : f64
      ds.append 0 from 0 [1] if %above with %hi : f64
    }
  }
}

// -----

ds.function @f [#ds.field<"x", 1 x f32, stride 4>] {
  ds.records {
    %zero = arith.constant 0 : i64
    // expected-error @+1 {{does not have the type of}}
    %x = ds.input "x"[%zero] : f64
    // expected-error @+1 {{names a field that is not in the layout}}
    %y = ds.input "y"[%zero] : f64
  }
}
