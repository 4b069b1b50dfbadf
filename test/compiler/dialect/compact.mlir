// RUN: ds-opt %s --ds-compact | FileCheck %s --implicit-check-not=ds.append
// RUN: ds-opt %s --ds-compact=dense=0 | FileCheck %s --check-prefix=DENSE

// DENSE:      %[[ID:.*]] = ds.read 1
// DENSE-NEXT: ds.pack %[[ID]], 0 column 0 of %[[SELECTION:.*]] if %[[KEPT:.*]] : i32
// DENSE-NEXT: ds.pack %{{.*}}, 0 column 2 of %[[SELECTION]] if %[[KEPT]] : i8
// DENSE-NEXT: ds.select %[[SELECTION]] if %[[KEPT]]
// DENSE:      ds.gather dense 0 from 0 [0, "v", 0] of %[[SELECTION]]

// Service 0 filters, 1 keeps everything and 2 nothing.
// CHECK:      %[[SELECTION:.*]] = ds.selection
// CHECK-NEXT: %[[BUFFER:.*]] = ds.buffer : !ds.buffer<i8>
// CHECK-NEXT: ds.records {
// CHECK-NEXT:   ds.prefetch "x" for []
// CHECK-NEXT:   ds.prefetch "id" for [0]
// CHECK-NEXT:   ds.prefetch "v" for []
// CHECK:        ds.stash %{{.*}}, %[[BUFFER]]
// CHECK:        ds.select %[[SELECTION]] if
// CHECK-NEXT: }
// CHECK-NEXT: ds.gather 0 from 0 ["id", "v", 1] of %[[SELECTION]] with %[[BUFFER]]
// CHECK-NEXT: ds.gather 1 from 3 ["v"]
// CHECK-NEXT: }
ds.function @f [#ds.field<"x", 1 x i8, stride 1>, #ds.field<"id", 1 x i32, stride 4>,
                #ds.field<"v", 3 x f32, stride 12>] {
  ds.records {
    %true = arith.constant true
    %false = arith.constant false
    %zero = arith.constant 0 : i64
    %x = ds.read 0[%zero in 1] stride 1 : i8
    %odd = arith.trunci %x : i8 to i1
    ds.append 0 from 0 ["id", "v", 1] if %odd with %x : i8
    ds.append 1 from 3 ["v"] if %true
    ds.append 2 from 4 ["id"] if %false
  }
}

// Members of one struct share a prefetch.
// CHECK-LABEL: @members
// CHECK:       ds.prefetch "a" for []
// CHECK-NOT:   ds.prefetch
ds.function @members [#ds.field<"a", 1 x f64, stride 16>, #ds.field<"b", 1 x f64, stride 16>] {
  ds.records {
    %true = arith.constant true
    ds.append 0 from 0 ["a", "b"] if %true
  }
}
