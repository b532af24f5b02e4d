// RUN: polyacc-opt %s --split-input-file --polyacc-raise --polyacc-import --polyacc-schedule | FileCheck %s
// RUN: polyacc-opt %s --split-input-file --polyacc-raise --polyacc-import --polyacc-schedule=isl-budget=10 2>&1 \
// RUN:   | FileCheck %s --check-prefix=SPENT

// SPENT: remark: expansion is skipped: isl ran out of its operation budget
// SPENT: remark: the loops keep their source order: isl ran out of its operation budget

// No loop is parallel as written, but the anti-diagonals are.
// CHECK-LABEL: @wavefront
// CHECK: polyacc.scop {{.*}} schedule "{{.*}}(i0 + i1){{.*}}coincident: [ 1 ]
func.func @wavefront(%n: index, %A: memref<?x?xf32>) {
  affine.for %i = 1 to %n {
    affine.for %j = 1 to %n {
      %up = affine.load %A[%i - 1, %j] : memref<?x?xf32>
      %left = affine.load %A[%i, %j - 1] : memref<?x?xf32>
      %sum = arith.addf %up, %left : f32
      affine.store %sum, %A[%i, %j] : memref<?x?xf32>
    }
  }
  return
}

// -----

// The caller's scratch row gets a cell for each `i`, and its last value back.
// CHECK-LABEL: @scratch_row
// CHECK: polyacc.temporary "[[CELLS:[A-Z0-9_]+]]" rank 2 {cells = 1 : i64}
// CHECK: polyacc.write {{.*}} -> [[CELLS]][i0, i1]
// CHECK: polyacc.stmt "Last_
// CHECK: polyacc.read {{.*}} -> [[CELLS]][{{.*}}-1 + p0,
func.func @scratch_row(%n: index, %A: memref<?x?xf32>, %row: memref<?xf32>) {
  affine.for %i = 0 to %n {
    affine.for %j = 0 to %n {
      %a = affine.load %A[%i, %j] : memref<?x?xf32>
      affine.store %a, %row[%j] : memref<?xf32>
    }
    affine.for %j = 0 to %n {
      %a = affine.load %row[symbol(%n) - 1 - %j] : memref<?xf32>
      affine.store %a, %A[%i, %j] : memref<?x?xf32>
    }
  }
  return
}

// -----

// The first nest is overwritten, and of the second only the last iteration counts.
// CHECK-LABEL: @dead_code
// CHECK-NOT: polyacc.stmt "S0"
// CHECK: polyacc.stmt "S1" "{{.*}}S1[i0 = 7, i1]
func.func @dead_code(%A: memref<8x8xf32>, %B: memref<8xf32>, %x: f32) {
  affine.for %j = 0 to 8 {
    affine.store %x, %B[%j] : memref<8xf32>
  }
  affine.for %i = 0 to 8 {
    affine.for %j = 0 to 8 {
      %a = affine.load %A[%i, %j] : memref<8x8xf32>
      affine.store %a, %B[%j] : memref<8xf32>
    }
  }
  return
}
