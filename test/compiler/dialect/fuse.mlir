// RUN: ds-opt %s --ds-fuse --split-input-file --verify-diagnostics | FileCheck %s

// Two operators and a second service end up in one loop. The second operator
// reads the first one's output, and runs only for what that one kept.
// CHECK:      ds.records {
// CHECK:        %[[Y:.*]] = ds.var : !ds.array<1 x i64
// CHECK:        %[[FIRST:.*]] = ds.var : !ds.array<1 x i1
// CHECK:          %[[AT:.*]] = ds.position
// CHECK:          ds.store %[[AT]], %[[Y]]
// CHECK:          ds.store %true{{.*}}, %[[FIRST]]
// CHECK:        %[[REACHED:.*]] = ds.load %[[FIRST]]
// CHECK:        %[[SECOND:.*]] = ds.var
// CHECK:        scf.if %[[REACHED]]
// CHECK:          ds.tally 0
// CHECK:          ds.load %[[Y]]
// CHECK:        %[[KEPT:.*]] = ds.load %[[SECOND]]
// CHECK:        ds.append 0 from 0 ["x", 1] if %[[KEPT]] with
// CHECK-NOT:  ds.records
// CHECK:        ds.append 1 from 2 ["x"] if %true
ds.function @f [#ds.field<"x", 1 x f64, stride 8>] {
  ds.service 0 stores ["x", "y"] from 0 {
    ds.records {
      %zero = arith.constant 0 : i64
      %y = ds.output "y" : !ds.array<1 x i64, writable = true>
      %index = ds.index
      ds.store %index, %y[%zero] : !ds.array<1 x i64, writable = true>
      ds.emit
    }
    ds.records {
      %zero = arith.constant 0 : i64
      %y = ds.input "y"[%zero] : i64
      %index = ds.index
      %same = arith.cmpi eq, %y, %index : i64
      scf.if %same {
        ds.emit
      }
    }
  }
  ds.service 1 stores ["x"] from 2 {}
}

// -----

// CHECK: ds.once {
// CHECK:   %[[N:.*]] = ds.count
// CHECK:   ds.append 0 from 0 ["x"] of %[[N]] if %true
ds.function @f [#ds.field<"x", 1 x f64, stride 8>] {
  ds.service 0 stores ["x"] from 0 {
    ds.once {
      %n = ds.count
      ds.emit %n
    }
  }
}

// -----

ds.function @f [] {
  // expected-error @+1 {{neither a field nor an output}}
  ds.service 0 stores ["x"] from 0 {}
}

// -----

// expected-error @+1 {{cannot fuse a 'ds.once' with another service}}
ds.function @f [] {
  ds.service 0 stores [] from 0 { ds.once {} }
  ds.service 1 stores [] from 0 {}
}
