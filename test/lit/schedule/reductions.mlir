// RUN: polyacc-opt %s --split-input-file --polyacc-raise --polyacc-import --polyacc-schedule | FileCheck %s
// RUN: polyacc-opt %s --split-input-file --polyacc-raise --polyacc-import --polyacc-schedule=fp=strict \
// RUN:   | FileCheck %s --check-prefix=STRICT

// Terms may be added and subtracted, under conditions that do not involve the accumulator.
// CHECK-LABEL: @conditional_sum
// CHECK: polyacc.read {{.*}} {reduction = "add"}
// CHECK: polyacc.write {{.*}} {reduction = "add"}
// STRICT-LABEL: @conditional_sum
// STRICT-NOT: reduction =
func.func @conditional_sum(%A: memref<64xf32>, %limit: f32, %sum: memref<f32>) {
  affine.for %i = 0 to 64 {
    %a = affine.load %A[%i] : memref<64xf32>
    %old = affine.load %sum[] : memref<f32>
    %more = arith.addf %a, %old : f32
    %less = arith.subf %more, %limit : f32
    %large = arith.cmpf ogt, %a, %limit : f32
    %new = arith.select %large, %less, %old : f32
    affine.store %new, %sum[] : memref<f32>
  }
  return
}

// -----

// A store under a comparison with the accumulator. Integers are reordered in either mode.
// CHECK-LABEL: @guarded_minimum
// CHECK: polyacc.write {{.*}} {reduction = "mins"}
// STRICT-LABEL: @guarded_minimum
// STRICT: polyacc.write {{.*}} {reduction = "mins"}
func.func @guarded_minimum(%A: memref<64xi32>, %least: memref<i32>) {
  affine.for %i = 0 to 64 {
    %a = affine.load %A[%i] : memref<64xi32>
    %old = affine.load %least[] : memref<i32>
    %better = arith.cmpi sgt, %old, %a : i32
    scf.if %better {
      affine.store %a, %least[] : memref<i32>
    }
  }
  return
}

// -----

// Here a NaN displaces the maximum and is displaced in turn, so the order matters.
// CHECK-LABEL: @nan_displaces
// CHECK-NOT: reduction =
func.func @nan_displaces(%A: memref<64xf32>, %top: memref<f32>) {
  affine.for %i = 0 to 64 {
    %a = affine.load %A[%i] : memref<64xf32>
    %old = affine.load %top[] : memref<f32>
    %keep = arith.cmpf ogt, %old, %a : f32
    %new = arith.select %keep, %old, %a : f32
    affine.store %new, %top[] : memref<f32>
  }
  return
}

// -----

// Two operators; the accumulator subtracted, or used twice; a condition on the partial sum.
// CHECK-LABEL: @near_misses
// CHECK-NOT: reduction =
func.func @near_misses(%A: memref<64xi32>, %x: memref<4xi32>) {
  affine.for %i = 0 to 64 {
    %a = affine.load %A[%i] : memref<64xi32>
    %x0 = affine.load %x[0] : memref<4xi32>
    %scaled = arith.muli %x0, %a : i32
    %horner = arith.addi %scaled, %a : i32
    affine.store %horner, %x[0] : memref<4xi32>
    %x1 = affine.load %x[1] : memref<4xi32>
    %alternating = arith.subi %a, %x1 : i32
    affine.store %alternating, %x[1] : memref<4xi32>
    %x2 = affine.load %x[2] : memref<4xi32>
    %once = arith.addi %x2, %a : i32
    %twice = arith.addi %once, %x2 : i32
    affine.store %twice, %x[2] : memref<4xi32>
    %x3 = affine.load %x[3] : memref<4xi32>
    %sum = arith.addi %x3, %a : i32
    %small = arith.cmpi slt, %x3, %a : i32
    %capped = arith.select %small, %sum, %x3 : i32
    affine.store %capped, %x[3] : memref<4xi32>
  }
  return
}
