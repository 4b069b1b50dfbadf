// RUN: ds-opt %s --ds-if-convert | FileCheck %s

// CHECK-LABEL: @varying
// CHECK:       %[[LIVE:.*]] = ds.live
// CHECK:       %[[TEST:.*]] = arith.cmpi
// CHECK-NEXT:  %[[MASK:.*]] = arith.andi %[[LIVE]], %[[TEST]]
// CHECK-NEXT:  ds.check {{.*}} if %[[MASK]]
// CHECK-NEXT:  %[[Q:.*]] = ds.div
// CHECK-NEXT:  arith.select %[[TEST]], %[[Q]],
ds.function @varying [] {
  ds.records {
    %d = ds.position
    %n = ds.step
    %test = arith.cmpi ne, %d, %n : i64
    %r = scf.if %test -> i64 {
      ds.check %test service 0 site 0 value %d record %d
      %q = ds.div %n, %d : i64
      scf.yield %q : i64
    } else {
      scf.yield %n : i64
    }
    ds.append 0 from 0 [1] if %test with %r : i64
  }
}

// CHECK-LABEL: @uniform
// CHECK:       %[[LIVE:.*]] = ds.live
// CHECK:       scf.if
// CHECK-NEXT:    ds.tally 0 if %[[LIVE]]
ds.function @uniform [] {
  ds.records {
    %step = ds.step
    %rank = ds.rank
    %test = arith.cmpi eq, %step, %rank : i64
    scf.if %test {
      %n = ds.tally 0
    }
  }
}

// A call is skipped when no record needs it.
// CHECK-LABEL: @costly
// CHECK:       %[[ANY:.*]] = ds.any
// CHECK-NEXT:  scf.if %[[ANY]]
// CHECK-NEXT:    ds.math "exp"
ds.function @costly [] {
  ds.records {
    %test = ds.live
    %x = arith.constant 1.0 : f64
    %r = scf.if %test -> f64 {
      %e = ds.math "exp"(%x) : f64
      scf.yield %e : f64
    } else {
      scf.yield %x : f64
    }
    ds.append 0 from 0 [1] if %test with %r : f64
  }
}

// Each record's result is the counter as it was when that record left.
// CHECK-LABEL: @loop
// CHECK:       %[[R:.*]]:3 = scf.while (%[[I:.*]] = %{{.*}}, %[[OLD:.*]] = %{{.*}}, %[[ACTIVE:.*]] = %{{.*}}) :
// CHECK:         %[[NEW:.*]] = arith.select %[[ACTIVE]], %[[I]], %[[OLD]]
// CHECK-NEXT:    %[[GOES:.*]] = arith.andi %[[ACTIVE]],
// CHECK-NEXT:    %[[ANY:.*]] = ds.any %[[GOES]]
// CHECK-NEXT:    scf.condition(%[[ANY]]) %[[I]], %[[NEW]], %[[GOES]]
// CHECK:       with %[[R]]#1
ds.function @loop [] {
  ds.records {
    %true = arith.constant true
    %one = arith.constant 1 : i64
    %end = ds.position
    %r = scf.while (%i = %one) : (i64) -> i64 {
      %goes = arith.cmpi slt, %i, %end : i64
      scf.condition(%goes) %i : i64
    } do {
    ^body(%i: i64):
      %next = arith.addi %i, %one : i64
      scf.yield %next : i64
    }
    ds.append 0 from 0 [1] if %true with %r : i64
  }
}
