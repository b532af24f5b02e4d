// RUN: polyacc-opt %s --split-input-file --polyacc-import --verify-diagnostics | FileCheck %s
// RUN: polyacc verify %s --device emulator --entry border
// RUN: polyacc verify %s --device emulator --entry padding
// RUN: polyacc verify %s --device emulator --entry in_place
// RUN: polyacc verify %s --device emulator --entry masked_rows

// Affine comparisons become constraints, even beside a condition on data.
// CHECK-LABEL: func @border
// CHECK: polyacc.stmt "S0" "{ S0[i0] : 0 <= i0 < 64 and 0 <= i0 - 1 < 60 }"
// CHECK:   scf.if
// CHECK:     A1[i0 - 1]
func.func @border(%Mask: memref<64xi1>, %A: memref<60xindex>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c60 = arith.constant 60 : index
  %c64 = arith.constant 64 : index
  scf.for %i = %c0 to %c64 step %c1 {
    %j = arith.subi %i, %c1 : index
    %inside = arith.cmpi ult, %j, %c60 : index
    %enabled = memref.load %Mask[%i] : memref<64xi1>
    %both = arith.andi %inside, %enabled : i1
    scf.if %both {
      memref.store %i, %A[%j] : memref<60xindex>
    }
  }
  return
}

// -----

// A guarded load of an array that the loop does not write stays in the statement that uses it.
// CHECK-LABEL: func @padding
// CHECK:     scf.if
// CHECK:       polyacc.read "{ S0[i0] -> A0[o0] : 0 <= o0 < 64 }" at(
// CHECK-NOT: polyacc.stmt
func.func @padding(%A: memref<64xf32>, %B: memref<64xf32>, %pad: f32) {
  affine.for %i = 0 to 64 {
    %x = affine.if affine_set<(i) : (i - 1 >= 0)>(%i) -> f32 {
      %a = affine.load %A[%i - 1] : memref<64xf32>
      affine.yield %a : f32
    } else {
      affine.yield %pad : f32
    }
    affine.store %x, %B[%i] : memref<64xf32>
  }
  return
}

// -----

// If the loop writes the array, dependences need the exact element: each branch gives a scalar.
// CHECK-LABEL: func @in_place
// CHECK: polyacc.stmt "S0" "{{.*}} and 0 < i0 }"
// CHECK:   A0[i0 - 1, i1]
// CHECK:   polyacc.write %{{.*}} "{ S0[i0, i1] -> T0[] }"
// CHECK: polyacc.stmt "S1" "{{.*}} and i0 <= 0 }"
// CHECK:   polyacc.write %{{.*}} "{ S1[i0, i1] -> T0[] }"
// CHECK: polyacc.stmt "S2"
// CHECK:   polyacc.read "{ S2[i0, i1] -> T0[] }"
func.func @in_place(%A: memref<9x64xi32>) {
  %c0 = arith.constant 0 : index
  %c1_i32 = arith.constant 1 : i32
  %c3_i32 = arith.constant 3 : i32
  affine.for %i = 0 to 9 {
    affine.for %j = 0 to 64 {
      %has_above = arith.cmpi sgt, %i, %c0 : index
      %above = scf.if %has_above -> i32 {
        %a = affine.load %A[%i - 1, %j] : memref<9x64xi32>
        scf.yield %a : i32
      } else {
        scf.yield %c1_i32 : i32
      }
      %next = arith.muli %above, %c3_i32 : i32
      affine.store %next, %A[%i, %j] : memref<9x64xi32>
    }
  }
  return
}

// -----

// An invariant condition around a loop is a parameter.
// CHECK-LABEL: func @flag
// CHECK: polyacc.stmt "S0" "[p0] -> { S0[i0, i1] : 0 <= i0 < 8 and 0 < p0 and 0 <= i1 < 8 }"
func.func @flag(%enabled: i1, %A: memref<8x8xindex>) {
  affine.for %i = 0 to 8 {
    scf.if %enabled {
      affine.for %j = 0 to 8 {
        affine.store %j, %A[%i, %j] : memref<8x8xindex>
      }
    }
  }
  return
}

// -----

// A loop whose bound is data stays inside a statement, and its variable is data too.
// CHECK-LABEL: func @masked_rows
// CHECK: polyacc.stmt "S0" "{ S0[i0] : 0 <= i0 < 64 }"
// CHECK:   scf.for %[[J:.*]] =
// CHECK:     polyacc.write %{{.*}} "{ S0[i0] -> A1[i0, o1] : 0 <= o1 < 8 }" at(%[[J]])
func.func @masked_rows(%Length: memref<64xi32>, %A: memref<64x8xindex>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c7_i32 = arith.constant 7 : i32
  affine.for %i = 0 to 64 {
    %raw = affine.load %Length[%i] : memref<64xi32>
    %length = arith.andi %raw, %c7_i32 : i32
    %end = arith.index_cast %length : i32 to index
    scf.for %j = %c0 to %end step %c1 {
      memref.store %j, %A[%i, %j] : memref<64x8xindex>
    }
  }
  return
}

// -----

// An update names its element twice with one value, though the source computes that twice.
// CHECK-LABEL: func @histogram
// CHECK: polyacc.read "[p0] -> { S0[i0] -> A1[o0] : 0 <= o0 < p0 }" at(%[[BIN:.*]]) {indirect = array<i64: 0>}
// CHECK: polyacc.write %{{.*}} "[p0] -> { S0[i0] -> A1[o0] : 0 <= o0 < p0 }" at(%[[BIN]])
func.func @histogram(%Key: memref<64xi32>, %Count: memref<?xi32>) {
  %c1_i32 = arith.constant 1 : i32
  affine.for %i = 0 to 64 {
    %key = affine.load %Key[%i] : memref<64xi32>
    %bin = arith.index_cast %key : i32 to index
    %old = memref.load %Count[%bin] : memref<?xi32>
    %new = arith.addi %old, %c1_i32 : i32
    %again = arith.index_cast %key : i32 to index
    memref.store %new, %Count[%again] : memref<?xi32>
  }
  return
}
