// RUN: polyacc-opt %s --polyacc-to-cubin -o %t
// RUN: FileCheck %s < %t
// The same input gives the same bytes, and the output can be read back.
// RUN: polyacc-opt %s --polyacc-to-cubin | polyacc-opt | diff - %t
// RUN: not polyacc-opt %s --polyacc-to-cubin=toolkit=%t.none 2>&1 | FileCheck %s --check-prefix=MISSING

// Each target gets a cubin, with what ptxas says of its kernels, and PTX.
// CHECK:      gpu.binary @kernels
// CHECK-SAME: chip = "sm_80">, properties = {reverse_0 = {registers = {{[1-9][0-9]*}} : i64, shared_bytes = 128 : i64, spill_bytes = 0 : i64, stack_bytes = 0 : i64}}, bin = "\7FELF
// CHECK-SAME: chip = "sm_80">, assembly = "{{.*}}.version 8.0\0A.target sm_80
// CHECK-SAME: .entry reverse_0(
// CHECK-SAME: bar.sync
// CHECK-SAME: chip = "sm_120">, properties = {reverse_0 =
// CHECK-SAME: chip = "sm_120">, assembly = "{{.*}}.version 8.7\0A.target sm_120
// MISSING:    images.mlir:[[@LINE+1]]:1: error: cannot find ptxas or libdevice (searched {{.*}}.none); set POLYACC_CUDA_HOME {{.*}} pip install
gpu.module @kernels [#nvvm.target<chip = "sm_80">, #nvvm.target<chip = "sm_120">] {
  gpu.func @reverse_0(%a: !llvm.ptr<1> {llvm.noalias})
      workgroup(%tile: memref<32xf32, #gpu.address_space<workgroup>>)
      kernel attributes {known_block_size = array<i32: 32, 1, 1>} {
    %last = arith.constant 31 : index
    %t = gpu.thread_id x
    %i = arith.index_cast %t : index to i32
    %p = llvm.getelementptr %a[%i] : (!llvm.ptr<1>, i32) -> !llvm.ptr<1>, f32
    %x = llvm.load %p : !llvm.ptr<1> -> f32
    memref.store %x, %tile[%t] : memref<32xf32, #gpu.address_space<workgroup>>
    gpu.barrier
    %mirror = arith.subi %last, %t : index
    %y = memref.load %tile[%mirror] : memref<32xf32, #gpu.address_space<workgroup>>
    llvm.store %y, %p : f32, !llvm.ptr<1>
    gpu.return
  }
}
