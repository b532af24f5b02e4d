// RUN: polyacc-opt %s --split-input-file --polyacc-to-cubin --polyacc-to-llvm | FileCheck %s

// A whole session: each operation is one call, and the images and names are private globals.
// CHECK-LABEL: llvm.func @scale(
// CHECK:       %[[PROGRAM:.*]] = llvm.mlir.addressof @polyacc.program
// CHECK:       %[[S:.*]] = llvm.call @polyacc_open(%[[PROGRAM]],
// CHECK:       llvm.call @polyacc_require(%[[S]],
// CHECK:       llvm.call @polyacc_touch(%[[S]],
// CHECK:       llvm.call @polyacc_connect(%[[S]])
// CHECK:       llvm.call @polyacc_alloc(%[[S]],
// CHECK:       llvm.call @polyacc_copy_in(%[[S]],
// CHECK:       llvm.call @polyacc_launch(%[[S]],
// CHECK:       llvm.call @polyacc_copy_out(%[[S]],
// CHECK:       llvm.call @polyacc_close(%[[S]])
// CHECK:       llvm.func @_mlir_ciface_scale(
// CHECK:       private constant @polyacc.cubin.sm_80("\7FELF{{.*}}alignment = 16
// CHECK:       private constant @polyacc.ptx.sm_80("{{.*}}.target sm_80{{.*}}\00")
// CHECK:       private constant @polyacc.cubin.sm_90
// CHECK:       private constant @polyacc.string.0("scale_0\00")
// CHECK:       llvm.mlir.global private @polyacc.program()
// CHECK:       llvm.func hidden @polyacc_open(!llvm.ptr, !llvm.ptr, !llvm.ptr, i32) -> !llvm.ptr
// CHECK-NOT:   gpu.binary
gpu.module @kernels [#nvvm.target<chip = "sm_80">, #nvvm.target<chip = "sm_90">] {
  gpu.func @scale_0(%a: !llvm.ptr<1>, %factor: f32) kernel {
    %x = llvm.load %a : !llvm.ptr<1> -> f32
    %y = arith.mulf %x, %factor : f32
    llvm.store %y, %a : f32, !llvm.ptr<1>
    gpu.return
  }
}
func.func @scale(%a: memref<?xf32, strided<[?], offset: ?>, 1>, %factor: f32, %go: i1) -> i1 {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %s = polyacc.open "scale" : !polyacc.session
  polyacc.require %s, %go "not asked to"
  polyacc.touch %s, %a from [%zero] sizes [%one] {written} : memref<?xf32, strided<[?], offset: ?>, 1>
  %sm = polyacc.connect %s : i32
  %d = polyacc.alloc %s extents [%one] of f32 limit 2147483647 : !llvm.ptr<1>
  polyacc.copy_in %s, %a from [%zero] sizes [%one] to %d extents [%one] : memref<?xf32, strided<[?], offset: ?>, 1>
  polyacc.launch %s @kernels::@scale_0 blocks %one threads 1 args(%d, %factor : !llvm.ptr<1>, f32)
  polyacc.copy_out %s, %a from [%zero] sizes [%one] to %d extents [%one] : memref<?xf32, strided<[?], offset: ?>, 1>
  %done = polyacc.close %s : i1
  return %done : i1
}

// -----

// Launches in a loop share one buffer, allocated on entry. Each argument fills a 64-bit word.
// CHECK-LABEL: llvm.func @steps(
// CHECK-SAME:    %[[FLAG:[^:]*]]: i1, %[[HALF:[^:]*]]: f16
// CHECK-NOT:   ^bb
// CHECK:       %[[WORDS:.*]] = llvm.mlir.constant(3 : i64)
// CHECK:       llvm.alloca %[[WORDS]] x i64
// CHECK-NOT:   llvm.alloca
// CHECK:       llvm.zext %[[FLAG]] : i1 to i64
// CHECK:       llvm.bitcast %[[HALF]] : f16 to i16
// CHECK-NOT:   llvm.alloca
// CHECK:       llvm.return
gpu.module @kernels [#nvvm.target<chip = "sm_80">] {
  gpu.func @steps_0(%t: index, %flag: i1, %half: f16) kernel {
    gpu.return
  }
}
func.func @steps(%n: index, %flag: i1, %half: f16) {
  %one = arith.constant 1 : i64
  %s = polyacc.open "steps" : !polyacc.session
  affine.for %t = 0 to %n {
    polyacc.launch %s @kernels::@steps_0 blocks %one threads 32 args(%t, %flag, %half : index, i1, f16)
  }
  %done = polyacc.close %s : i1
  return
}
