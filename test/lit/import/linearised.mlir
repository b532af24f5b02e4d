// RUN: polyacc-opt %s --split-input-file --polyacc-import --verify-diagnostics | FileCheck %s
// RUN: polyacc verify %s --device emulator --entry rows --arg 0=9 --arg 1=7 --arg 2=8 --arg 3=5
// RUN: polyacc verify %s --device emulator --entry three_levels --arg 0=4 --arg 1=5
// RUN: polyacc verify %s --device emulator --entry window --arg 0=2

// A run-time stride gives a dimension of a view. Whole rows leave the column, and a common start
// becomes the view's offset, which is no parameter.
// CHECK-LABEL: func @rows
// CHECK:      %[[VIEW:.*]] = memref.reinterpret_cast {{.*}} to memref<?x?xi32, strided<[?, ?], offset: ?>>
// CHECK:      polyacc.scop context "[p0, p1] ->
// CHECK:        polyacc.assume
// CHECK-NEXT:   polyacc.array "A0" %[[VIEW]]
// CHECK:        A0[i0, -i1 + p1 - 1]
// CHECK:        A0[i0 + 1, i1]
// CHECK:      } original {
// CHECK-NOT:    %[[VIEW]]
func.func @rows(%n: index, %m: index, %ld: index, %start: index, %A: memref<99xi32>) {
  affine.for %i = 0 to %n {
    affine.for %j = 0 to %m {
      %a = affine.load %A[symbol(%start) + %i * symbol(%ld) + symbol(%m) - 1 - %j] : memref<99xi32>
      affine.store %a, %A[symbol(%start) + %i * symbol(%ld) + %j + symbol(%ld)] : memref<99xi32>
    }
  }
  return
}

// -----

// In i32, the vector must be short enough for no subscript to wrap. The innermost rows are 3 * m long.
// CHECK-LABEL: func @three_levels
// CHECK: arith.constant 2147483648 : index
// CHECK: A0[i0, i1, 3*i2 + 1]
func.func @three_levels(%n: i32, %m: i32, %A: memref<300xi32>) {
  %c0_i32 = arith.constant 0 : i32
  %c1_i32 = arith.constant 1 : i32
  %c3_i32 = arith.constant 3 : i32
  %c5_i32 = arith.constant 5 : i32
  scf.for %i = %c0_i32 to %c5_i32 step %c1_i32 : i32 {
    scf.for %j = %c0_i32 to %n step %c1_i32 : i32 {
      scf.for %k = %c0_i32 to %m step %c1_i32 : i32 {
        %0 = arith.muli %i, %n : i32
        %1 = arith.addi %0, %j : i32
        %2 = arith.muli %1, %m : i32
        %3 = arith.addi %2, %k : i32
        %4 = arith.muli %3, %c3_i32 : i32
        %5 = arith.addi %4, %c1_i32 : i32
        %at = arith.index_cast %5 : i32 to index
        memref.store %2, %A[%at] : memref<300xi32>
      }
    }
  }
  return
}

// -----

// A vector that is only read gets a view for each set of strides, and its rows may overlap.
// CHECK-LABEL: func @window
// CHECK-DAG: A{{.}}[i0, i1] }" : i32
// CHECK-DAG: A{{.}}[i0] }" : i32
func.func @window(%stride: index, %A: memref<200xi32>, %B: memref<64x5xi32>) {
  affine.for %i = 0 to 64 {
    affine.for %k = 0 to 5 {
      %a = affine.load %A[%i * symbol(%stride) + %k] : memref<200xi32>
      %b = affine.load %A[%i] : memref<200xi32>
      %sum = arith.addi %a, %b : i32
      affine.store %sum, %B[%i, %k] : memref<64x5xi32>
    }
  }
  return
}

// -----

// A loop over the whole vector would leave its first row, so it is a SCoP of its own.
// CHECK-LABEL: func @two_shapes
// CHECK-COUNT-2: polyacc.scop
func.func @two_shapes(%length: index, %m: index, %x: i32, %A: memref<?xi32>) {
  affine.for %i = 0 to %length {
    affine.store %x, %A[%i] : memref<?xi32>
  }
  affine.for %i = 0 to 8 {
    affine.for %j = 0 to %m {
      affine.store %x, %A[%i * symbol(%m) + %j] : memref<?xi32>
    }
  }
  return
}
