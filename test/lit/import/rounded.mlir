// RUN: polyacc-opt %s --polyacc-raise --polyacc-import | FileCheck %s
// RUN: polyacc verify %s --device emulator --entry quotient --arg 0=39
// RUN: polyacc verify %s --device emulator --entry leftover --arg 0=39
// RUN: polyacc verify %s --device emulator --entry half --arg 0=39

// CHECK-LABEL: func @quotient
// CHECK: polyacc.stmt "S0" "[p0] -> { S0[i0] : 0 <= i0 < 4*p0 }"
func.func @quotient(%n: index, %A: memref<40xi32>, %B: memref<40xi32>) {
  affine.for %i = 0 to affine_map<()[n] -> (n floordiv 4 * 4)>()[%n] {
    %a = affine.load %A[%i] : memref<40xi32>
    affine.store %a, %B[%i] : memref<40xi32>
  }
  return
}

// The subscript uses the parameter too.
// CHECK-LABEL: func @leftover
// CHECK: polyacc.stmt "S0" "[p0, p1] -> { S0[i0] : 0 <= i0 < p0 - p1 }"
// CHECK:   A0[i0 + p1]
func.func @leftover(%n: index, %A: memref<40xi32>, %B: memref<40xi32>) {
  affine.for %i = 0 to affine_map<()[n] -> (n - n mod 4)>()[%n] {
    %a = affine.load %A[%i + symbol(%n) mod 4] : memref<40xi32>
    affine.store %a, %B[%i] : memref<40xi32>
  }
  return
}

// isl needs no division for this bound: it is 2*i + 2 <= n.
// CHECK-LABEL: func @half
// CHECK: polyacc.stmt "S0" "[p0] -> { S0[i0] : 0 <= i0 < floor((p0)/2) }"
func.func @half(%n: index, %A: memref<40xi32>, %B: memref<40xi32>) {
  affine.for %i = 0 to affine_map<()[n] -> (n floordiv 2)>()[%n] {
    %a = affine.load %A[%i] : memref<40xi32>
    affine.store %a, %B[%i] : memref<40xi32>
  }
  return
}
