// RUN: ds-opt %s --ds-skip-tiles | FileCheck %s

// CHECK-LABEL: @both
// CHECK-NEXT:  ds.probe {
// CHECK:         %[[A:.*]] = ds.read 0
// CHECK-NEXT:    %[[TEST:.*]] = arith.trunci %[[A]]
// CHECK-NEXT:    ds.wanted %[[TEST]]
// CHECK-NEXT:  }
// CHECK-NEXT:  ds.records {
ds.function @both [#ds.field<"a", 1 x i8, stride 1>, #ds.field<"b", 1 x i8, stride 1>] {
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
ds.function @either [#ds.field<"a", 1 x i8, stride 1>, #ds.field<"b", 1 x i8, stride 1>] {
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
ds.function @checked [#ds.field<"a", 1 x i8, stride 1>, #ds.field<"b", 1 x i8, stride 1>] {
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
