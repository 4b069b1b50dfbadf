// RUN: ds-opt %s --ds-sift | FileCheck %s

// CHECK-LABEL: @both
// CHECK-NEXT:  ds.probe {
// CHECK:         %[[A:.*]] = ds.read 0
// CHECK-NEXT:    %[[TEST:.*]] = arith.trunci %[[A]]
// CHECK-NEXT:    ds.wanted %[[TEST]]
// CHECK-NEXT:  }
// CHECK-NEXT:  ds.records {
ds.function @both [#ds.field<"a", 1 x i8, stride 1>, #ds.field<"b", 1 x i8, stride 1>]
    attributes {ds.sieve = [array<i32: 0>], ds.skips_tiles} {
  ds.records {
    %zero = arith.constant 0 : i64
    %false = arith.constant false
    %a = ds.read 0[%zero in 1] stride 1 : i8
    %b = ds.read 1[%zero in 1] stride 1 : i8
    %first = arith.trunci %a : i8 to i1
    %second = arith.trunci %b : i8 to i1
    %kept = arith.select %first, %second, %false : i1
    ds.append 0 from 0 ["a"] if %kept
  }
}

// The second field alone can keep a record.
// CHECK-LABEL: @either
// CHECK-NEXT:  ds.records {
ds.function @either [#ds.field<"a", 1 x i8, stride 1>, #ds.field<"b", 1 x i8, stride 1>]
    attributes {ds.sieve = [array<i32: 0>], ds.skips_tiles} {
  ds.records {
    %zero = arith.constant 0 : i64
    %a = ds.read 0[%zero in 1] stride 1 : i8
    %b = ds.read 1[%zero in 1] stride 1 : i8
    %first = arith.trunci %a : i8 to i1
    %second = arith.trunci %b : i8 to i1
    %kept = arith.ori %first, %second : i1
    ds.append 0 from 0 ["a"] if %kept
  }
}

// A record that is not kept can still fault.
// CHECK-LABEL: @checked
// CHECK-NEXT:  ds.records {
ds.function @checked [#ds.field<"a", 1 x i8, stride 1>, #ds.field<"b", 1 x i8, stride 1>]
    attributes {ds.sieve = [array<i32: 0>], ds.skips_tiles} {
  ds.records {
    %zero = arith.constant 0 : i64
    %live = ds.live
    %a = ds.read 0[%zero in 1] stride 1 : i8
    %b = ds.read 1[%zero in 1] stride 1 : i8
    %first = arith.trunci %a : i8 to i1
    %second = arith.trunci %b : i8 to i1
    ds.check %second service 0 site 0 value %zero record %zero if %live
    ds.append 0 from 0 ["a"] if %first
  }
}

// The second sieve knows what the first did.
// CHECK-LABEL: @ordered
// CHECK-NEXT:  ds.sieve {
// CHECK-NOT:     ds.read 0
// CHECK:         ds.read 1
// CHECK-NOT:     ds.read 0
// CHECK:       ds.sieve {
// CHECK:         ds.read 0
// CHECK:         ds.read 1
// CHECK:       ds.records {
ds.function @ordered [#ds.field<"a", 1 x i8, stride 1>, #ds.field<"b", 1 x i8, stride 1>]
    attributes {ds.sieve = [array<i32: 1>, array<i32: 0>]} {
  ds.records {
    %zero = arith.constant 0 : i64
    %a = ds.read 0[%zero in 1] stride 1 : i8
    %b = ds.read 1[%zero in 1] stride 1 : i8
    %first = arith.trunci %a : i8 to i1
    %second = arith.trunci %b : i8 to i1
    %kept = arith.andi %first, %second : i1
    ds.append 0 from 0 ["a"] if %kept
  }
}
