// RUN: polyacc-opt %s --polyacc-raise --polyacc-import --polyacc-to-gpu=isl-budget=10 2>%t | FileCheck %s
// RUN: FileCheck %s --check-prefix=REMARK < %t

// A SCoP that is too much is tried as smaller ones, down to nothing: both nests, each alone, and
// then the inner loop. The source survives.
// REMARK: budget.mlir:[[@LINE+10]]:3: remark: this is offloaded in parts, if at all: isl ran out
// REMARK: budget.mlir:[[@LINE+9]]:3: remark: this is offloaded in parts
// REMARK: budget.mlir:[[@LINE+9]]:5: remark: this is offloaded in parts
// REMARK: budget.mlir:[[@LINE+12]]:3: remark: this is offloaded in parts
// CHECK-LABEL: func.func @fill
// CHECK-NEXT: affine.for
// CHECK-NEXT: affine.for
// CHECK: affine.for
// CHECK-NOT: polyacc.
func.func @fill(%A: memref<8x8xf32>, %B: memref<8xf32>, %x: f32) {
  affine.for %i = 0 to 8 {
    affine.for %j = 0 to 8 {
      affine.store %x, %A[%i, %j] : memref<8x8xf32>
    }
  }
  affine.for %i = 0 to 8 {
    affine.store %x, %B[%i] : memref<8xf32>
  }
  return
}
