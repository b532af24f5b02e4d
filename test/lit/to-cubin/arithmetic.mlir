// RUN: polyacc-opt %s --split-input-file --polyacc-to-cubin | sed 's/.*assembly = "//; s/\\0A/\n/g' \
// RUN:   | FileCheck %s --implicit-check-not=approx --implicit-check-not=ftz --implicit-check-not=fma

// Nothing is fused unless asked: ptxas never fuses instructions that name their rounding.
// CHECK-LABEL: .entry separate(
// CHECK:       mul.rn.f32
// CHECK:       add.rn.f32
gpu.module @kernels [#nvvm.target<chip = "sm_80">] {
  gpu.func @separate(%out: !llvm.ptr<1>, %x: f32, %y: f32) kernel {
    %product = arith.mulf %x, %y : f32
    %sum = arith.addf %product, %y : f32
    llvm.store %sum, %out : f32, !llvm.ptr<1>
    gpu.return
  }
}

// -----

// `contract` asks.
// CHECK-LABEL: .entry fused(
// CHECK:       fma.rn.f64
gpu.module @kernels [#nvvm.target<chip = "sm_80">] {
  gpu.func @fused(%out: !llvm.ptr<1>, %x: f64, %y: f64) kernel {
    %product = arith.mulf %x, %y fastmath<contract> : f64
    %sum = arith.addf %product, %y fastmath<contract> : f64
    llvm.store %sum, %out : f64, !llvm.ptr<1>
    gpu.return
  }
}

// -----

// Roots and quotients are correctly rounded, whatever flags the source has.
// CHECK-LABEL: .entry rounded(
// CHECK:       sqrt.rn.f32
// CHECK:       div.rn.f32
// CHECK:       sqrt.rn.f32
// CHECK:       sqrt.rn.f64
// CHECK:       div.rn.f64
gpu.module @kernels [#nvvm.target<chip = "sm_80">] {
  gpu.func @rounded(%out: !llvm.ptr<1>, %x: f32, %y: f64) kernel {
    %root = math.sqrt %x fastmath<fast> : f32
    %quotient = arith.divf %x, %root fastmath<fast> : f32
    %half = arith.truncf %quotient : f32 to f16
    %half_root = math.sqrt %half : f16
    %wide = arith.extf %half_root : f16 to f64
    %wide_root = math.sqrt %wide : f64
    %result = arith.divf %y, %wide_root : f64
    llvm.store %result, %out : f64, !llvm.ptr<1>
    gpu.return
  }
}
