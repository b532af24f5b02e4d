// RUN: polyacc-opt %s --polyacc-raise --polyacc-import | FileCheck %s --check-prefixes=CHECK,REORDER
// RUN: polyacc-opt %s --polyacc-raise --polyacc-import=fp=strict | FileCheck %s --check-prefixes=CHECK,STRICT
// RUN: polyacc verify %s --device emulator --entry stores --arg 0=37
// RUN: polyacc verify %s --device emulator --entry chain --fp strict
// RUN: polyacc verify %s --device emulator --entry sum
// RUN: polyacc verify %s --device emulator --entry nests
// RUN: polyacc verify %s --device emulator --entry remainder --arg 0=37
// RUN: not polyacc verify %s --device emulator --entry remainder --arg 0=-1 | FileCheck %s --check-prefix=NEGATIVE

// The constants are equal without being one value.
// CHECK-LABEL: func @stores
// CHECK:     polyacc.stmt "S0" "[p0] -> { S0[i0] :
// CHECK:       A0[i0]
// CHECK-NOT: polyacc.stmt
func.func @stores(%n: index, %A: memref<?xf32>, %B: memref<?xf32>) {
  affine.for %i = 0 to %n step 2 {
    %a0 = affine.load %A[%i] : memref<?xf32>
    %three0 = arith.constant 3.0 : f32
    %b0 = arith.mulf %a0, %three0 : f32
    affine.store %b0, %B[%i] : memref<?xf32>
    %a1 = affine.load %A[%i + 1] : memref<?xf32>
    %three1 = arith.constant 3.0 : f32
    %b1 = arith.mulf %a1, %three1 : f32
    affine.store %b1, %B[%i + 1] : memref<?xf32>
  }
  return
}

// Horner's rule: the updates need not commute.
// CHECK-LABEL: func @chain
// CHECK:     polyacc.stmt "S1" "{ S1[i0, i1] :
// CHECK:       A{{.}}[i0, i1]
// CHECK:       arith.mulf
// CHECK-NOT:   arith.mulf
// CHECK:     polyacc.stmt "S2"
func.func @chain(%x: f64, %A: memref<40x8xf64>, %B: memref<40xf64>) {
  affine.for %i = 0 to 40 {
    %value = affine.for %k = 0 to 4 iter_args(%y = %x) -> f64 {
      %a0 = affine.load %A[%i, 2 * %k] : memref<40x8xf64>
      %a1 = affine.load %A[%i, 2 * %k + 1] : memref<40x8xf64>
      %scaled0 = arith.mulf %y, %x : f64
      %y0 = arith.addf %scaled0, %a0 : f64
      %scaled1 = arith.mulf %y0, %x : f64
      %y1 = arith.addf %scaled1, %a1 : f64
      affine.yield %y1 : f64
    }
    affine.store %value, %B[%i] : memref<40xf64>
  }
  return
}

// CHECK-LABEL: func @sum
// REORDER:     A0[i0, i1]
// REORDER-NOT: arith.addf
// STRICT:      A0[i0, i1 + 1]
// STRICT:      arith.addf
// CHECK:       arith.subf
// CHECK:     } original
func.func @sum(%A: memref<40x8xf64>, %B: memref<40xf64>) {
  affine.for %i = 0 to 40 {
    affine.for %k = 0 to 8 step 2 {
      %a0 = affine.load %A[%i, %k] : memref<40x8xf64>
      %a1 = affine.load %A[%i, %k + 1] : memref<40x8xf64>
      %both = arith.addf %a0, %a1 : f64
      %b = affine.load %B[%i] : memref<40xf64>
      %rest = arith.subf %b, %both : f64
      affine.store %rest, %B[%i] : memref<40xf64>
    }
  }
  return
}

// CHECK-LABEL: func @nests
// CHECK:     polyacc.stmt "S0" "{ S0[i0, i1] :
// CHECK-NOT: polyacc.stmt
func.func @nests(%A: memref<9x40xi32>) {
  affine.for %i = 0 to 8 step 2 {
    affine.for %j = 0 to 40 {
      %a = affine.load %A[%i, %j] : memref<9x40xi32>
      affine.store %a, %A[%i + 1, %j] : memref<9x40xi32>
    }
    affine.for %j = 0 to 40 {
      %a = affine.load %A[%i + 1, %j] : memref<9x40xi32>
      affine.store %a, %A[%i + 2, %j] : memref<9x40xi32>
    }
  }
  return
}

// The second statement compares in another way.
// CHECK-LABEL: func @unlike
// CHECK: polyacc.stmt "S1"
func.func @unlike(%x: i32, %A: memref<40xi32>, %B: memref<40xi1>) {
  affine.for %i = 0 to 40 step 2 {
    %a0 = affine.load %A[%i] : memref<40xi32>
    %b0 = arith.cmpi slt, %a0, %x : i32
    affine.store %b0, %B[%i] : memref<40xi1>
    %a1 = affine.load %A[%i + 1] : memref<40xi32>
    %b1 = arith.cmpi ult, %a1, %x : i32
    affine.store %b1, %B[%i + 1] : memref<40xi1>
  }
  return
}

// The second update does not see the element that the first would have stored.
// CHECK-LABEL: func @reads_its_accumulator
// CHECK: polyacc.read "{ S0[i0] -> A0[i0 + 1] }"
func.func @reads_its_accumulator(%A: memref<8xi32>) {
  affine.for %k = 0 to 8 step 2 {
    %total = affine.load %A[3] : memref<8xi32>
    %a0 = affine.load %A[%k] : memref<8xi32>
    %a1 = affine.load %A[%k + 1] : memref<8xi32>
    %half = arith.addi %total, %a0 : i32
    %whole = arith.addi %half, %a1 : i32
    affine.store %whole, %A[3] : memref<8xi32>
  }
  return
}

// With the rows inside the columns, each would read another value.
// CHECK-LABEL: func @reordering
// CHECK: polyacc.stmt "S1"
func.func @reordering(%A: memref<9x41xi32>) {
  affine.for %i = 0 to 8 step 2 {
    affine.for %j = 0 to 40 {
      %a0 = affine.load %A[%i, %j + 1] : memref<9x41xi32>
      affine.store %a0, %A[%i + 1, %j] : memref<9x41xi32>
      %a1 = affine.load %A[%i + 1, %j + 1] : memref<9x41xi32>
      affine.store %a1, %A[%i + 2, %j] : memref<9x41xi32>
    }
  }
  return
}

// For m = -1 the second loop runs, and the whole one would not.
// NEGATIVE: on host {{.*}} the remainder of an unrolled loop runs though the loop is empty
// CHECK-LABEL: func @remainder
// CHECK:     polyacc.forbid {{.*}}the remainder of an unrolled loop
// CHECK:     polyacc.stmt "S0" "[p0] -> { S0[i0] : 0 <= i0 < p0 }"
// CHECK-NOT: polyacc.stmt
#even = affine_map<()[m] -> (m floordiv 2 * 2)>
func.func @remainder(%m: index, %A: memref<?xi32>, %B: memref<?xi32>) {
  affine.for %i = 0 to #even()[%m] step 2 {
    %a0 = affine.load %A[%i + 2] : memref<?xi32>
    affine.store %a0, %B[%i + 2] : memref<?xi32>
    %a1 = affine.load %A[%i + 3] : memref<?xi32>
    affine.store %a1, %B[%i + 3] : memref<?xi32>
  }
  affine.for %i = #even()[%m] to %m {
    %a = affine.load %A[%i + 2] : memref<?xi32>
    affine.store %a, %B[%i + 2] : memref<?xi32>
  }
  return
}

// The second loop does an iteration again, and the fourth leaves one out.
// CHECK-LABEL: func @bad_seams
// CHECK: polyacc.stmt "S3"
func.func @bad_seams(%A: memref<40xi32>) {
  affine.for %i = 0 to 8 step 2 {
    %a0 = affine.load %A[%i] : memref<40xi32>
    %b0 = arith.addi %a0, %a0 : i32
    affine.store %b0, %A[%i] : memref<40xi32>
    %a1 = affine.load %A[%i + 1] : memref<40xi32>
    %b1 = arith.addi %a1, %a1 : i32
    affine.store %b1, %A[%i + 1] : memref<40xi32>
  }
  affine.for %i = 7 to 11 {
    %a = affine.load %A[%i] : memref<40xi32>
    %b = arith.addi %a, %a : i32
    affine.store %b, %A[%i] : memref<40xi32>
  }
  affine.for %i = 0 to 8 step 2 {
    %a0 = affine.load %A[%i] : memref<40xi32>
    %b0 = arith.muli %a0, %a0 : i32
    affine.store %b0, %A[%i] : memref<40xi32>
    %a1 = affine.load %A[%i + 1] : memref<40xi32>
    %b1 = arith.muli %a1, %a1 : i32
    affine.store %b1, %A[%i + 1] : memref<40xi32>
  }
  affine.for %i = 9 to 11 {
    %a = affine.load %A[%i] : memref<40xi32>
    %b = arith.muli %a, %a : i32
    affine.store %b, %A[%i] : memref<40xi32>
  }
  return
}
