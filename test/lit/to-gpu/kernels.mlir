// DEFINE: %{map} = polyacc-opt %s --polyacc-raise --polyacc-import --polyacc-schedule
// RUN: %{map} --polyacc-to-gpu="arch=sm_80,sm_90" | FileCheck %s
// RUN: %{map} --polyacc-to-gpu="arch=sm_90 fp=strict" | FileCheck %s --check-prefix=STRICT
// RUN: %{map} --polyacc-to-gpu="arch=sm_75,sm_90" | FileCheck %s --check-prefix=CARDS

// Architectures share a module if they are mapped alike.
// CHECK: gpu.module @kernels_sm_80 [#nvvm.target<chip = "sm_80">, #nvvm.target<chip = "sm_90">]
// CARDS: gpu.module @kernels_sm_75 [#nvvm.target<chip = "sm_75">]
// CARDS: gpu.module @kernels_sm_90 [#nvvm.target<chip = "sm_90">]

// CHECK-LABEL: gpu.func @product_0
// CHECK-SAME: workgroup(
// CHECK-SAME: polyacc.strategy = "contraction: tiles of 128x128, 8x8 per thread
// CHECK: nvvm.cp.async.wait.group 2
// CHECK-NEXT: gpu.barrier
// CHECK: nvvm.cp.async.shared.global {{.*}} 16, cache = cg
// CHECK: llvm.load {{.*}} !llvm.ptr<3> -> vector<4xf32>
// CHECK: arith.addf {{.*}} fastmath<contract>
// STRICT-LABEL: gpu.func @product_0
// STRICT-NOT: fastmath
func.func @product(%n: index, %A: memref<?x?xf32>, %B: memref<?x?xf32>, %C: memref<?x?xf32>) {
  affine.for %k = 0 to %n {
    affine.for %j = 0 to %n {
      affine.for %i = 0 to %n {
        %a = affine.load %A[%i, %k] : memref<?x?xf32>
        %b = affine.load %B[%k, %j] : memref<?x?xf32>
        %c = affine.load %C[%i, %j] : memref<?x?xf32>
        %term = arith.mulf %a, %b : f32
        %sum = arith.addf %c, %term fastmath<fast> : f32
        affine.store %sum, %C[%i, %j] : memref<?x?xf32>
      }
    }
  }
  return
}

// One side of a transpose goes through shared memory, so that both coalesce.
// CHECK-LABEL: gpu.func @transpose_0
// CHECK-SAME: polyacc.strategy = "parallel: tiles of 32x32; shared:
// CHECK: gpu.barrier
func.func @transpose(%n: index, %A: memref<?x?xf32>, %B: memref<?x?xf32>) {
  affine.for %i = 0 to %n {
    affine.for %j = 0 to %n {
      %a = affine.load %A[%j, %i] : memref<?x?xf32>
      affine.store %a, %B[%i, %j] : memref<?x?xf32>
    }
  }
  return
}

// CHECK-LABEL: gpu.func @row_sums_0
// CHECK-SAME: polyacc.strategy = "reduction: 32 threads for each result
// CHECK-COUNT-5: gpu.shuffle xor
// STRICT-LABEL: gpu.func @row_sums_0
// STRICT-NOT: gpu.shuffle
func.func @row_sums(%n: index, %A: memref<?x?xf32>, %sums: memref<?xf32>) {
  affine.for %i = 0 to %n {
    affine.for %j = 0 to %n {
      %a = affine.load %A[%i, %j] : memref<?x?xf32>
      %old = affine.load %sums[%i] : memref<?xf32>
      %new = arith.addf %old, %a : f32
      affine.store %new, %sums[%i] : memref<?xf32>
    }
  }
  return
}

// More elements than 32 bits can count.
// CHECK-LABEL: gpu.func @huge_0
// CHECK: llvm.getelementptr {{.*}} : (!llvm.ptr<1>, i64)
func.func @huge(%A: memref<70000x70000xf32>, %x: f32) {
  affine.for %i = 0 to 70000 {
    affine.for %j = 0 to 70000 {
      affine.store %x, %A[%i, %j] : memref<70000x70000xf32>
    }
  }
  return
}
