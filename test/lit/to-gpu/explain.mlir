// RUN: polyacc-opt %s --polyacc-pipeline="arch=sm_90 explain=true" -o /dev/null 2>&1 | FileCheck %s

// The explanation comes as remarks: one at each sequential loop, and one for the SCoP.
func.func @down(%n: index loc("rows"), %A: memref<?x?xf32>) {
  // CHECK: :[[@LINE+1]]:3: remark: this loop is sequential: S0[1, 0] writes arg1[1, 0] before S0[2, 0] reads it (with rows = 3)
  affine.for %i = 1 to %n {
    affine.for %j = 0 to %n {
      %a = affine.load %A[%i - 1, %j] : memref<?x?xf32>
      affine.store %a, %A[%i, %j] : memref<?x?xf32>
    }
  }
  return
}
// CHECK: remark: explanation of down, lines 6 to 9: runs on the GPU
// CHECK: arg1[0:rows][0:rows] of f32 is argument 1
// CHECK: down_0 (S0): parallel
// CHECK: p0 is rows
// CHECK: domain: "[p0] ->
// CHECK: #pragma omp parallel for
// CHECK: #pragma minimal dependence distance: 1
// CHECK: down_0<<<
