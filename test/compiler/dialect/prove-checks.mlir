// The checks that must stay have odd sites.
// RUN: ds-opt %s --ds-prove-checks | FileCheck %s --implicit-check-not=ds.check

ds.function @f [] {
  ds.once {
    %c0 = arith.constant 0 : i64
    %c1 = arith.constant 1 : i64
    %c4 = arith.constant 4 : i64
    %c5 = arith.constant 5 : i64
    %false = arith.constant false
    %t = ds.step

    scf.for %i = %c0 to %c5 step %c1 : i64 {
      %inFive = arith.cmpi ult, %i, %c5 : i64
      ds.check %inFive service 0 site 0 value %i record %c0
      %inFour = arith.cmpi ult, %i, %c4 : i64
      // CHECK: ds.check {{.*}} site 1
      ds.check %inFour service 0 site 1 value %i record %c0
    }

    %fits = arith.cmpi ult, %t, %c4 : i64
    %notNegative = arith.cmpi sge, %t, %c0 : i64
    %both = scf.if %notNegative -> i1 {
      %below = arith.cmpi slt, %t, %c4 : i64
      // CHECK: ds.check {{.*}} site 3
      ds.check %fits service 0 site 3 value %t record %c0
      scf.yield %below : i1
    } else {
      scf.yield %false : i1
    }
    scf.if %both {
      ds.check %fits service 0 site 4 value %t record %c0
    } else {
      // CHECK: ds.check {{.*}} site 5
      ds.check %fits service 0 site 5 value %t record %c0
    }

    %unsigned = ds.rem unsigned %t, %c4 : i64
    %unsignedFits = arith.cmpi ult, %unsigned, %c4 : i64
    ds.check %unsignedFits service 0 site 6 value %t record %c0
    %signed = ds.rem %t, %c4 : i64
    %signedFits = arith.cmpi ult, %signed, %c4 : i64
    // CHECK: ds.check {{.*}} site 7
    ds.check %signedFits service 0 site 7 value %t record %c0
  }
}
