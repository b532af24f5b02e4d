// DEFINE: %{map} = polyacc-opt %s --polyacc-import --polyacc-schedule
// RUN: %{map} --polyacc-to-gpu | FileCheck %s
// RUN: %{map} --polyacc-to-gpu="memory=managed unaligned=true" | FileCheck %s --check-prefix=MANAGED

// Arguments are placed, and the kernel takes the length of their rows from the placement. It claims
// the alignment that its widest access needs, and rows that may lack it get a second form.
// CHECK-LABEL: func @copy({{.*}} attributes {polyacc.device_entry}
// CHECK:       polyacc.weigh
// CHECK:       polyacc.place %{{.*}}, %arg1 {{.*}} alignment 16
// CHECK:       %{{.*}}, %[[EXTENTS:.*]]:2 = polyacc.place %{{.*}}, %arg2 {{.*}} alignment 4 {written}
// CHECK:       arith.trunci %[[EXTENTS]]#1
// CHECK:       polyacc.launch {{.*}}@copy_0 blocks
// CHECK:       polyacc.launch {{.*}}@copy_0_unaligned blocks
// MANAGED-LABEL: func @copy(
// MANAGED:       polyacc.open {{.*}} {managed}
// MANAGED:       polyacc.place %{{.*}}, %arg1 {{.*}} alignment 4
func.func @copy(%n: index, %A: memref<?x64xf32>, %B: memref<?x?xf32>) {
  affine.for %i = 0 to %n {
    affine.for %j = 0 to %n {
      %v = affine.load %A[%i, %j] : memref<?x64xf32>
      affine.store %v, %B[%i, %j] : memref<?x?xf32>
    }
  }
  return
}

// The array goes to a call. Only managed memory can then stay in place.
// CHECK-LABEL: func @peeks(
// CHECK-NOT:   polyacc.device_entry
// CHECK-NOT:   polyacc.place
// MANAGED-LABEL: func @peeks(
// MANAGED:       polyacc.place
func.func private @report(memref<64xf32>)
func.func @peeks(%x: memref<64xf32>, %v: f32) {
  affine.for %i = 0 to 64 {
    affine.store %v, %x[%i] : memref<64xf32>
  }
  func.call @report(%x) : (memref<64xf32>) -> ()
  return
}

// One of its nests stays on the host.
// CHECK-LABEL: func @sequential(
// CHECK-NOT:   polyacc.device_entry
func.func private @tick()
func.func @sequential(%x: memref<64xf32>, %v: f32) {
  affine.for %i = 0 to 64 {
    affine.store %v, %x[%i] : memref<64xf32>
  }
  func.call @tick() : () -> ()
  affine.for %i = 1 to 64 {
    %w = affine.load %x[%i - 1] : memref<64xf32>
    %s = math.sqrt %w : f32
    affine.store %s, %x[%i] : memref<64xf32>
  }
  return
}

// The name is taken.
// CHECK-LABEL: func @fill(
// CHECK-NOT:   polyacc.device_entry
// CHECK:       gpu.module
// CHECK:       gpu.func @copy_0(%{{.*}}llvm.align = 16 {{.*}}llvm.readonly
// MANAGED:     gpu.func @copy_0(%{{.*}}llvm.align = 4 {{.*}}llvm.readonly
func.func private @fill_device()
func.func @fill(%x: memref<64xf32>, %v: f32) {
  affine.for %i = 0 to 64 {
    affine.store %v, %x[%i] : memref<64xf32>
  }
  return
}
