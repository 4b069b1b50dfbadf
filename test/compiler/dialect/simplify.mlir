// RUN: ds-opt %s --ds-simplify | FileCheck %s --implicit-check-not=ds.var

!one = !ds.array<1 x i64, writable = true>

// CHECK-LABEL: @branch
// CHECK:       %[[ZERO:.*]] = arith.constant 0 : i64
// CHECK:       %[[AT:.*]] = ds.position
// CHECK:       %[[R:.*]] = scf.if
// CHECK-NEXT:    scf.yield %[[AT]]
// CHECK-NEXT:  else
// CHECK-NEXT:    scf.yield %[[ZERO]]
// CHECK:       with %[[R]]
ds.function @branch [] {
  ds.records {
    %v = ds.var : !one
    %at = ds.position
    %live = ds.live
    %c0 = arith.constant 0 : i64
    scf.if %live {
      ds.store %at, %v[%c0] : !one
    }
    %r = ds.load %v[%c0] : !one
    ds.append 0 from 0 [1] if %live with %r : i64
  }
}

// A short loop is unrolled and folded; a long one carries the variable.
// CHECK-LABEL: @loops
// CHECK:       %[[SUM:.*]] = arith.constant 6 : i64
// CHECK:       %[[R:.*]] = scf.for %[[I:.*]] = {{.*}} iter_args(%[[OLD:.*]] = %[[SUM]])
// CHECK-NEXT:    %[[NEW:.*]] = arith.addi %[[OLD]], %[[I]]
// CHECK-NEXT:    scf.yield %[[NEW]]
// CHECK:       ds.put %[[R]]
ds.function @loops [] {
  ds.once {
    %c0 = arith.constant 0 : i64
    %c1 = arith.constant 1 : i64
    %c4 = arith.constant 4 : i64
    %c99 = arith.constant 99 : i64
    %v = ds.var : !one
    scf.for %i = %c0 to %c4 step %c1 : i64 {
      %old = ds.load %v[%c0] : !one
      %new = arith.addi %old, %i : i64
      ds.store %new, %v[%c0] : !one
    }
    scf.for %i = %c0 to %c99 step %c1 : i64 {
      %old = ds.load %v[%c0] : !one
      %new = arith.addi %old, %i : i64
      ds.store %new, %v[%c0] : !one
    }
    %r = ds.load %v[%c0] : !one
    ds.put %r, 0[%c0] : i64
  }
}

// CHECK-LABEL: @large
// CHECK:       ds.var : !ds.array<17 x i64
ds.function @large [] {
  ds.once {
    %n = ds.count
    %v = ds.var : !ds.array<17 x i64, writable = true>
    %r = ds.load %v[%n] : !ds.array<17 x i64, writable = true>
    ds.put %r, 0[%n] : i64
  }
}

// A `while` whose condition is constant on each of a few trips is unrolled. A
// long one is left as it was.
// CHECK-LABEL: @while
// CHECK:       %[[THREE:.*]] = arith.constant 3 : i64
// CHECK-NOT:   arith.addi
// CHECK:       %[[R:.*]] = scf.while (%{{.*}} = %[[THREE]])
// CHECK:       ds.put %[[R]]
ds.function @while [] {
  ds.once {
    %c0 = arith.constant 0 : i64
    %c1 = arith.constant 1 : i64
    %c99 = arith.constant 99 : i64
    %v = ds.var : !one
    scf.while : () -> () {
      %i = ds.load %v[%c0] : !one
      %c2 = arith.constant 2 : i64
      %more = arith.cmpi sle, %i, %c2 : i64
      scf.condition(%more)
    } do {
      %i = ds.load %v[%c0] : !one
      %next = arith.addi %i, %c1 : i64
      ds.store %next, %v[%c0] : !one
      scf.yield
    }
    scf.while : () -> () {
      %i = ds.load %v[%c0] : !one
      %more = arith.cmpi slt, %i, %c99 : i64
      scf.condition(%more)
    } do {
      %i = ds.load %v[%c0] : !one
      %next = arith.addi %i, %c1 : i64
      ds.store %next, %v[%c0] : !one
      scf.yield
    }
    %r = ds.load %v[%c0] : !one
    ds.put %r, 0[%c0] : i64
  }
}
