// RUN: ds-opt %s --split-input-file --verify-diagnostics

ds.function @f [#ds.field<"x", 1 x f64, stride 8>] {
  ds.once {
    // expected-error @+1 {{must be inside 'ds.records'}}
    %p = ds.position
  }
}

// -----

ds.function @f [#ds.field<"x", 1 x f64, stride 8>] {
  ds.records {
    // expected-error @+1 {{must be inside 'ds.once'}}
    %n = ds.count
  }
}

// -----

ds.function @f [#ds.field<"x", 1 x f64, stride 8>] {
  ds.records {
    // expected-error @+1 {{an array holds one or more numbers}}
    %v = ds.var : !ds.array<0 x f64>
  }
}

// -----

ds.function @f [#ds.field<"x", 1 x f64, stride 8>] {
  ds.records {
    // expected-error @+1 {{unknown kind of feature 'mode'}}
    %f = ds.feature "m" at 0 : !ds.feature<"mode", elements = 1>
  }
}

// -----

ds.function @f [#ds.field<"x", 1 x f64, stride 8>] {
  ds.records {
    // expected-error @+1 {{a feature has one or more elements}}
    %f = ds.feature "m" at 0 : !ds.feature<"moments", elements = 0>
  }
}

// -----

ds.function @f [#ds.field<"x", 1 x f64, stride 8>] {
  ds.records {
    // expected-error @+1 {{a histogram has bins}}
    %f = ds.feature "m" at 0 : !ds.feature<"histogram", elements = 1>
  }
}

// -----

// expected-error @+1 {{the stride is shorter than a record}}
ds.function @f [#ds.field<"x", 3 x f64, stride 16>] {}

// -----

// expected-error @+1 {{numbers of whole bytes}}
ds.function @f [#ds.field<"x", 1 x i1, stride 1>] {}

// -----

ds.function @f [#ds.field<"x", 1 x f64, stride 8>] {
  // expected-error @+1 {{holds 'ds.records' ops, or one 'ds.once'}}
  ds.service 0 stores [] from 0 { %s = ds.step }
}

// -----

ds.function @f [#ds.field<"x", 1 x f64, stride 8>] {
  ds.records {
    // expected-error @+1 {{must be directly in an operator}}
    %y = ds.output "y" : !ds.array<1 x f64, writable = true>
  }
}

// -----

ds.function @f [#ds.field<"x", 1 x f64, stride 8>] {
  ds.records {
    // expected-error @+1 {{must be inside 'ds.once'}}
    %p = ds.param "p" at 0 : !ds.array<1 x f64, writable = true>
  }
}

// -----

ds.function @f [#ds.field<"x", 1 x f64, stride 8>] {
  ds.records {
    // expected-error @+1 {{values that do not match its type}}
    %t = ds.table dense<1> : tensor<2xi8> -> !ds.array<3 x i8>
  }
}

// -----

ds.function @f [#ds.field<"x", 1 x f64, stride 8>] {
  ds.records {
    // expected-error @+1 {{cannot be writable}}
    %t = ds.table dense<1> : tensor<2xi8> -> !ds.array<2 x i8, writable = true>
  }
}

// -----

ds.function @f [#ds.field<"x", 1 x f64, stride 8>] {
  ds.records {
    %i = arith.constant 0 : i64
    %x = arith.constant 2.0 : f64
    %p = ds.param "p" at 0 : !ds.array<1 x f64>
    // expected-error @+1 {{not writable}}
    ds.store %x, %p[%i] : !ds.array<1 x f64>
  }
}

// -----

ds.function @f [#ds.field<"x", 1 x f64, stride 8>] {
  ds.records {
    %i = arith.constant 0 : i64
    // expected-error @+1 {{takes no record inside}}
    %x = ds.input "x"[%i] of %i : f64
  }
}

// -----

ds.function @f [#ds.field<"x", 1 x f64, stride 8>] {
  ds.once {
    %i = arith.constant 0 : i64
    // expected-error @+1 {{needs a record outside}}
    %x = ds.input "x"[%i] : f64
  }
}

// -----

ds.function @f [#ds.field<"x", 1 x f64, stride 8>] {
  ds.records {
    %i = arith.constant 0 : i64
    // expected-error @+1 {{not in the layout}}
    %x = ds.read 1[%i in 1] stride 8 : f64
  }
}

// -----

ds.function @f [#ds.field<"x", 1 x f64, stride 8>] {
  ds.records {
    %i = arith.constant 0 : i64
    // expected-error @+1 {{does not match}}
    %x = ds.read 0[%i in 1] stride 16 : f64
  }
}

// -----

ds.function @f [#ds.field<"x", 1 x f64, stride 8>] {
  ds.records {
    // expected-error @+1 {{must be inside 'ds.service'}}
    ds.emit
  }
}

// -----

ds.function @f [#ds.field<"x", 1 x f64, stride 8>] {
  ds.once {
    %t = arith.constant true
    // expected-error @+1 {{without a record must be directly in}}
    ds.append 0 from 0 [] if %t
  }
}

// -----

ds.function @f [#ds.field<"x", 1 x f64, stride 8>] {
  ds.records {
    %t = arith.constant true
    // expected-error @+1 {{names 'y', which is not in the layout}}
    ds.append 0 from 0 ["y"] if %t
  }
}

// -----

ds.function @f [#ds.field<"x", 1 x f64, stride 8>] {
  ds.records {
    %t = arith.constant true
    // expected-error @+1 {{a name or a positive count}}
    ds.append 0 from 0 [0] if %t
  }
}

// -----

ds.function @f [#ds.field<"x", 1 x f64, stride 8>] {
  // expected-error @+1 {{has 0 computed components, but its sources take 2}}
  ds.gather 0 from 0 [2]
}

// -----

ds.function @f [#ds.field<"x", 1 x f64, stride 8>] {
  ds.records {
    // expected-error @+1 {{names 'y'}}
    ds.prefetch "y" for []
  }
}

// -----

ds.function @f [#ds.field<"x", 1 x f64, stride 8>] {
  ds.records {
    %i = arith.constant 0 : i64
    %x = arith.constant 2.0 : f64
    %f = ds.feature "m" at 0 : !ds.feature<"moments", elements = 1>
    // expected-error @+1 {{needs a weight of 1}}
    ds.observe %f[%i], %x, %x : !ds.feature<"moments", elements = 1>
  }
}

// -----

ds.function @f [#ds.field<"x", 1 x f64, stride 8>] {
  ds.once {
    %x = arith.constant 2.0 : f64
    %f = ds.feature "m" at 0 : !ds.feature<"moments", elements = 1>
    // expected-error @+1 {{of the kind 'histogram'}}
    ds.range %f, %x, %x : !ds.feature<"moments", elements = 1>
  }
}

// -----

ds.function @f [#ds.field<"x", 1 x f64, stride 8>] {
  ds.once {
    %i = arith.constant 0 : i64
    %x = arith.constant 2.0 : f64
    %f = ds.feature "m" at 0 : !ds.feature<"moments", elements = 1>
    // expected-error @+1 {{of the kind 'quantiles'}}
    %q = ds.quantile %f[%i], %x : !ds.feature<"moments", elements = 1>
  }
}

// -----

ds.function @f [#ds.field<"x", 1 x f64, stride 8>] {
  ds.records {
    %x = arith.constant 2.0 : f64
    // expected-error @+1 {{names no function}}
    %y = ds.math "system"(%x) : f64
  }
}

// -----

ds.function @f [#ds.field<"x", 1 x f64, stride 8>] {
  ds.records {
    %x = arith.constant 2.0 : f64
    // expected-error @+1 {{needs 2 operand(s)}}
    %y = ds.math "pow"(%x) : f64
  }
}

// -----

ds.function @f [] {
  // expected-error @+1 {{must end with a 'ds.wanted'}}
  ds.probe {
    %live = ds.live
  }
}

// -----

ds.function @f [] {
  ds.records {
    %zero = arith.constant 0 : i64
    %x = arith.constant 2.0 : f64
    // expected-error @+1 {{needs an entry of its sums for each value}}
    ds.scatter 0 share %zero of 1 at %zero, %x weight %x [3, 24](%x)
  }
}
