// Every op survives printing and parsing, in its own form and the generic one.
// RUN: ds-opt %s | ds-opt | FileCheck %s
// RUN: ds-opt %s --mlir-print-op-generic | ds-opt | FileCheck %s

// CHECK: ds.function @generated [#ds.field<"x", 3 x f64, stride 32>]
ds.function @generated [#ds.field<"x", 3 x f64, stride 32>] {
  // CHECK: ds.service 0 stores ["x", "y"] from 2
  ds.service 0 stores ["x", "y"] from 2 {
    ds.records {
      %zero = arith.constant 0 : i64
      %one = arith.constant 1.0 : f64
      // CHECK: ds.output "y" : !ds.array<1 x f64, writable = true>
      %y = ds.output "y" : !ds.array<1 x f64, writable = true>
      // CHECK: ds.var : !ds.array<4 x i32, writable = true>
      %v = ds.var : !ds.array<4 x i32, writable = true>
      // CHECK: ds.param "cut" at 1 : !ds.array<1 x f64>
      %p = ds.param "cut" at 1 : !ds.array<1 x f64>
      // CHECK: ds.table dense<[1, 2]> : tensor<2xi8> -> !ds.array<2 x i8>
      %t = ds.table dense<[1, 2]> : tensor<2xi8> -> !ds.array<2 x i8>
      // CHECK: ds.input "x"[%{{.*}}] : f64
      %x = ds.input "x"[%zero] : f64
      // CHECK: ds.load %{{.*}}[%{{.*}}] : !ds.array<1 x f64>
      %cut = ds.load %p[%zero] : !ds.array<1 x f64>
      // CHECK: ds.math "pow"(%{{.*}}, %{{.*}}) : f64
      %m = ds.math "pow"(%x, %cut) : f64
      // CHECK: ds.saturate unsigned %{{.*}} : f64 to i64
      %n = ds.saturate unsigned %m : f64 to i64
      // CHECK: ds.index
      %index = ds.index
      // CHECK: ds.step
      %step = ds.step
      // CHECK: ds.rank
      %rank = ds.rank
      // CHECK: ds.div unsigned %{{.*}}, %{{.*}} : i64
      %q = ds.div unsigned %n, %step : i64
      // CHECK: ds.rem %{{.*}}, %{{.*}} : i64
      %r = ds.rem %index, %rank : i64
      // CHECK: ds.faulted 0
      %bad = ds.faulted 0
      // CHECK: ds.check %{{.*}} service 0 site 3 value %{{.*}} record %{{.*}}
      ds.check %bad service 0 site 3 value %q record %r
      // CHECK: ds.store %{{.*}}, %{{.*}}[%{{.*}}] if %{{.*}} :
      ds.store %m, %y[%zero] if %bad : !ds.array<1 x f64, writable = true>
      // CHECK: ds.feature "m" at 0 : !ds.feature<"moments", elements = 2>
      %f = ds.feature "m" at 0 : !ds.feature<"moments", elements = 2>
      // CHECK: ds.observe %{{.*}}[%{{.*}}], %{{.*}}, %{{.*}} :
      ds.observe %f[%r], %x, %one : !ds.feature<"moments", elements = 2>
      // CHECK: ds.covary %{{.*}}[0], %{{.*}}, %{{.*}}, %{{.*}} :
      ds.covary %f[0], %x, %x, %one : !ds.feature<"moments", elements = 2>
      // CHECK: ds.locate %{{.*}}[%{{.*}}], %{{.*}}, %{{.*}} at(%{{.*}}, %{{.*}}) :
      ds.locate %f[%r], %x, %one at(%x, %one) : !ds.feature<"moments", elements = 2>
      // CHECK: ds.emit
      ds.emit
    }
  }
}

ds.function @compacted [#ds.field<"id", 1 x i32, stride 4>] {
  // CHECK: ds.selection
  %s = ds.selection
  // CHECK: ds.buffer : !ds.buffer<i64>
  %b = ds.buffer : !ds.buffer<i64>
  ds.records {
    // CHECK: ds.prefetch "id" for [0]
    ds.prefetch "id" for [0]
    // CHECK: ds.position
    %at = ds.position
    // CHECK: ds.read 0[%{{.*}} in 1] stride 4 : i32
    %id = ds.read 0[%at in 1] stride 4 : i32
    // CHECK: ds.live
    %live = ds.live
    // CHECK: ds.any
    %any = ds.any %live
    // CHECK: ds.tally 2 if
    %n = ds.tally 2 if %any
    // CHECK: ds.stash %{{.*}}, %{{.*}} : !ds.buffer<i64>
    ds.stash %n, %b : !ds.buffer<i64>
    // CHECK: ds.select %{{.*}} if
    ds.select %s if %live
  }
  // CHECK: ds.gather 0 from 0 ["id", 1] of %{{.*}} with %{{.*}} : !ds.buffer<i64>
  ds.gather 0 from 0 ["id", 1] of %s with %b : !ds.buffer<i64>
}

ds.function @tuned [#ds.field<"id", 1 x i32, stride 4>] {
  %s = ds.selection
  // CHECK: ds.probe {
  ds.probe {
    %live = ds.live
    // CHECK: ds.wanted %
    ds.wanted %live
  }
  ds.records {
    %at = ds.position
    %live = ds.live
    // CHECK: ds.pack %{{.*}}, 0 column 1 of %{{.*}} if %{{.*}} : i64
    ds.pack %at, 0 column 1 of %s if %live : i64
  }
  // CHECK: ds.gather dense 0 from 0 ["id", 0] of
  ds.gather dense 0 from 0 ["id", 0] of %s
}

ds.function @whole [#ds.field<"id", 1 x i32, stride 4>] {
  // CHECK: ds.once
  ds.once {
    %true = arith.constant true
    // CHECK: ds.count
    %n = ds.count
    // CHECK: ds.get 0[%{{.*}}] : f64
    %x = ds.get 0[%n] : f64
    // CHECK: ds.put %{{.*}}, 0[%{{.*}}] : f64
    ds.put %x, 0[%n] : f64
    // CHECK: ds.append 0 from 0 ["id", 1] of %{{.*}} if %true with %{{.*}} : f64
    ds.append 0 from 0 ["id", 1] of %n if %true with %x : f64
    %h = ds.feature "h" at 0 : !ds.feature<"histogram", elements = 1, bins = 8>
    // CHECK: ds.range {{.*}} : !ds.feature<"histogram", elements = 1, bins = 8>
    ds.range %h, %x, %x : !ds.feature<"histogram", elements = 1, bins = 8>
    %q = ds.feature "q" at 1 : !ds.feature<"quantiles", elements = 1, weighted = true>
    // CHECK: ds.quantile {{.*}} : !ds.feature<"quantiles", elements = 1, weighted = true>
    %p = ds.quantile %q[%n], %x : !ds.feature<"quantiles", elements = 1, weighted = true>
    // CHECK: ds.notify 4
    ds.notify 4
  }
}

ds.function @binned [] {
  ds.records {
    %zero = arith.constant 0 : i64
    %x = arith.constant 2.0 : f64
    %live = ds.live
    // CHECK: ds.scatter 1 share %{{.*}} of 8 at %{{.*}}, %{{.*}} weight %{{.*}} [3, 24](%{{.*}}, %{{.*}}) if %
    ds.scatter 1 share %zero of 8 at %zero, %x weight %x [3, 24](%x, %x) if %live
  }
}
