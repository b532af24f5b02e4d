// RUN: polyacc-opt %s --split-input-file --polyacc-raise --polyacc-import --polyacc-schedule \
// RUN:   --polyacc-to-gpu="arch=sm_90 min-compute=1000" | FileCheck %s

// The run condition comes first, an overwritten array is not copied in, kernels load an argument of
// rank 0 themselves, and the source stays as the fallback.
// CHECK-LABEL: func.func @scale
// CHECK-SAME: %[[A:[^:]+]]: memref<?xf32>, %[[B:[^:]+]]: memref<?xf32>, %[[FACTOR:[^:]+]]: memref<f32>
// CHECK: %[[SESSION:.+]] = polyacc.open "scale at
// CHECK: polyacc.require {{.*}} indices might overflow
// CHECK: polyacc.require {{.*}} below --min-compute 1000
// CHECK: polyacc.touch %[[SESSION]], %[[B]] {{.*}} written
// CHECK: polyacc.connect
// CHECK: polyacc.copy_in %[[SESSION]], %[[FACTOR]]
// CHECK: polyacc.next_piece
// CHECK: polyacc.copy_in %[[SESSION]], %[[A]]
// CHECK-NOT: polyacc.copy_in
// CHECK: polyacc.launch %[[SESSION]] @kernels_sm_90::@scale_0
// CHECK: polyacc.copy_out %[[SESSION]], %[[B]]
// CHECK-NOT: polyacc.copy_out
// CHECK: polyacc.close
// CHECK: scf.if
// CHECK-NEXT: affine.for
func.func @scale(%n: index, %A: memref<?xf32>, %B: memref<?xf32>, %factor: memref<f32>) {
  affine.for %i = 0 to %n {
    %a = affine.load %A[%i] : memref<?xf32>
    %f = affine.load %factor[] : memref<f32>
    %b = arith.mulf %a, %f : f32
    affine.store %b, %B[%i] : memref<?xf32>
  }
  return
}

// -----

// A wide loop over time stays on the host, between one copy in and one copy out. The local buffer is never copied.
// CHECK-LABEL: func.func @steps
// CHECK: polyacc.copy_in
// CHECK-NOT: polyacc.copy
// CHECK: scf.for
// CHECK-NOT: polyacc.copy
// CHECK: polyacc.launch {{.*}}::@steps_0
// CHECK-NOT: polyacc.copy
// CHECK: polyacc.launch {{.*}}::@steps_1
// CHECK-NEXT: }
// CHECK: polyacc.copy_out
// CHECK-NOT: polyacc.copy
func.func @steps(%steps: index, %A: memref<100000xf32>) {
  %next = memref.alloca() : memref<100000xf32>
  affine.for %t = 0 to %steps {
    affine.for %i = 0 to 100000 {
      %a = affine.load %A[99999 - %i] : memref<100000xf32>
      affine.store %a, %next[%i] : memref<100000xf32>
    }
    affine.for %i = 0 to 100000 {
      %a = affine.load %next[%i] : memref<100000xf32>
      affine.store %a, %A[%i] : memref<100000xf32>
    }
  }
  return
}

// -----

// With nothing parallel, the source comes back as it was.
// CHECK-LABEL: func.func @recurrence
// CHECK-NEXT: affine.for
// CHECK-NOT: polyacc.
// CHECK-NOT: gpu.module
func.func @recurrence(%A: memref<100000xf32>) {
  affine.for %i = 1 to 100 {
    %a = affine.load %A[%i - 1] : memref<100000xf32>
    affine.store %a, %A[%i] : memref<100000xf32>
  }
  return
}

// -----

// PTX allows fewer names than MLIR.
// CHECK-LABEL: func.func @"2d.fill!"
// CHECK: gpu.func @_2d_fill__0
func.func @"2d.fill!"(%A: memref<100000xf32>, %x: f32) {
  affine.for %i = 0 to 100000 {
    affine.store %x, %A[%i] : memref<100000xf32>
  }
  return
}
