// RUN: ds-opt %s --ds-survey | FileCheck %s

// Both bounds of `b` are one condition. To test `a` would take the call itself.
// CHECK-LABEL: @slab
// CHECK-NEXT:  ds.survey [0, 1] cost
// CHECK-NOT:     ds.math
// CHECK:         arith.cmpf oge
// CHECK:         arith.cmpf olt
// CHECK:         ds.passes 0 if %{{.*}} [1] cost
// CHECK-NEXT:  }
ds.function @slab [#ds.field<"a", 1 x f64, stride 8>, #ds.field<"b", 1 x f64, stride 8>] {
  ds.records {
    %zero = arith.constant 0 : i64
    %lo = arith.constant 0.5 : f64
    %hi = arith.constant 0.6 : f64
    %a = ds.read 0[%zero in 1] stride 8 : f64
    %b = ds.read 1[%zero in 1] stride 8 : f64
    %y = ds.math "exp"(%a) : f64
    %large = arith.cmpf ogt, %y, %hi : f64
    %above = arith.cmpf oge, %b, %lo : f64
    %below = arith.cmpf olt, %b, %hi : f64
    %inside = arith.andi %above, %below : i1
    %kept = arith.andi %large, %inside : i1
    ds.append 0 from 0 ["a"] if %kept
  }
}

// The condition is all that the loop does.
// CHECK-LABEL: @plain
// CHECK-NEXT:  ds.records {
ds.function @plain [#ds.field<"a", 1 x f64, stride 8>] {
  ds.records {
    %zero = arith.constant 0 : i64
    %hi = arith.constant 0.6 : f64
    %a = ds.read 0[%zero in 1] stride 8 : f64
    %kept = arith.cmpf olt, %a, %hi : f64
    ds.append 0 from 0 ["a"] if %kept
  }
}
