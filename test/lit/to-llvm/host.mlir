// RUN: env POLYACC_CUDA_HOME=%t.none polyacc-opt %s --split-input-file --polyacc-to-cubin --polyacc-to-llvm \
// RUN:   | FileCheck %s --implicit-check-not=polyacc
// RUN: polyacc-opt %s --split-input-file --polyacc-to-llvm=c-interface=false | FileCheck %s --check-prefix=BARE

// A file with no kernels needs neither the toolkit nor the runtime. Only public definitions get a
// C interface.
// CHECK:     llvm.func @outside(
// CHECK-NOT: ciface
// CHECK:     llvm.func @product(
// CHECK:     llvm.func @_mlir_ciface_product(
// BARE:      llvm.func @product(
// BARE-NOT:  ciface
func.func private @outside(memref<4x4xf32>)
func.func private @helper(%a: memref<4x4xf32>) {
  call @outside(%a) : (memref<4x4xf32>) -> ()
  return
}
func.func @product(%a: memref<4x4xf32>, %c: memref<4x4xf32>) {
  linalg.matmul ins(%a, %a : memref<4x4xf32>, memref<4x4xf32>) outs(%c : memref<4x4xf32>)
  call @helper(%c) : (memref<4x4xf32>) -> ()
  return
}

// -----

// Math that LLVM has no intrinsic for goes to libm, or is expanded.
// CHECK-LABEL: llvm.func @math(
// CHECK:       llvm.call @erf(
// CHECK:       llvm.call @log1p(
// CHECK:       llvm.call @__mlir_math_fpowi_f64_i64(
func.func @math(%x: f64, %n: i64) -> f64 {
  %a = math.erf %x : f64
  %b = math.log1p %a : f64
  %c = math.fpowi %b, %n : f64, i64
  %d = math.clampf %c to [%a, %b] : f64
  return %d : f64
}

// -----

// Vector transfers of any rank, and strided copies.
// CHECK-LABEL: llvm.func @vectors(
// CHECK:       llvm.intr.masked.load
// CHECK:       llvm.call @memrefCopy(
func.func @vectors(%a: memref<?x?xf32>, %b: memref<?x?xf32, strided<[?, 2]>>, %i: index) -> f32 {
  %zero = arith.constant 0.0 : f32
  %tile = vector.transfer_read %a[%i, %i], %zero : memref<?x?xf32>, vector<2x4xf32>
  %sum = vector.multi_reduction <add>, %tile, %zero [0, 1] : vector<2x4xf32> to f32
  memref.copy %a, %b : memref<?x?xf32> to memref<?x?xf32, strided<[?, 2]>>
  return %sum : f32
}

// -----

// The functions of nested modules are compiled too, under a new name if theirs is taken.
// CHECK:      module {
// CHECK-NEXT: llvm.func @again(
// CHECK:      llvm.func @again_1(
// CHECK-NEXT:   llvm.call @again_1(
module {
  func.func @again() {
    return
  }
  module @inner {
    func.func @again() {
      call @again() : () -> ()
      return
    }
  }
}
