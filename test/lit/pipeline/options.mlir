// `only` leaves other functions as they are, and finds its own in a nested module.
// RUN: polyacc-opt %s --polyacc-raise=only=odd%%20name --polyacc-import=only=odd%%20name | FileCheck %s

// The pipeline hands each option to the passes that take it.
// RUN: echo | polyacc-opt --polyacc-pipeline="isl-budget=5 toolkit={/opt/my cuda}" --dump-pass-pipeline 2>&1 \
// RUN:   | FileCheck %s --check-prefix=PIPELINE
// PIPELINE: polyacc-prepare
// PIPELINE: polyacc-raise
// PIPELINE: polyacc-import
// PIPELINE: polyacc-to-cubin{toolkit=/opt/my%20cuda}
// PIPELINE: polyacc-to-llvm

// RUN: env POLYACC_LOG=info polyacc-opt %s --polyacc-raise -o /dev/null 2>&1 | FileCheck %s --check-prefix=LOG
// LOG: pass{name="polyacc-raise"}

// RUN: not polyacc-opt %s --polyacc-import=only=missing 2>&1 | FileCheck %s --check-prefix=MISSING
// MISSING: options.mlir:{{.*}}: error: there is no function `missing` to offload

// RUN: not polyacc-opt %s --polyacc-pipeline=arch=sm_80,sm_70 2>&1 | FileCheck %s --check-prefix=ARCH
// ARCH: error: polyacc-pipeline: arch: `sm_70` is not a supported architecture

// RUN: not polyacc-opt %s --polyacc-to-llvm=c-interface=maybe 2>&1 | FileCheck %s --check-prefix=FLAG
// FLAG: error: polyacc-to-llvm: c-interface: `maybe` is neither `true` nor `false`

// RUN: not polyacc-opt %s --polyacc-import=arch=sm_90 2>&1 | FileCheck %s --check-prefix=UNKNOWN
// UNKNOWN: no such option arch

// CHECK-LABEL: func @other
// CHECK-NEXT: iter_args
// CHECK-NOT: polyacc.scop
func.func @other(%x: f32) -> f32 {
  %r = affine.for %i = 0 to 8 iter_args(%a = %x) -> f32 {
    %b = arith.negf %a : f32
    affine.yield %b : f32
  }
  return %r : f32
}

module {
  // CHECK-LABEL: func @"odd name"
  // CHECK: polyacc.scop
  func.func @"odd name"(%x: f32) -> f32 {
    %r = affine.for %i = 0 to 8 iter_args(%a = %x) -> f32 {
      %b = arith.addf %a, %x : f32
      affine.yield %b : f32
    }
    return %r : f32
  }
}
