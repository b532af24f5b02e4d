// RUN: polyacc-opt %s --split-input-file --polyacc-raise | FileCheck %s

// Every load comes before the first store, so carried values may swap.
// CHECK-LABEL: func @swap
// CHECK-SAME: (%{{.*}}: index, %[[X:.*]]: f32, %[[Y:.*]]: f32)
// CHECK:      %[[A:.*]] = memref.alloca() : memref<f32>
// CHECK-NEXT: affine.store %[[X]], %[[A]][]
// CHECK:      %[[B:.*]] = memref.alloca() : memref<f32>
// CHECK-NEXT: affine.store %[[Y]], %[[B]][]
// CHECK-NEXT: affine.for %{{.*}} = 1 to %{{.*}} step 2 {
// CHECK-NEXT:   %[[OLD_A:.*]] = affine.load %[[A]][]
// CHECK-NEXT:   %[[OLD_B:.*]] = affine.load %[[B]][]
// CHECK-NEXT:   affine.store %[[OLD_B]], %[[A]][]
// CHECK-NEXT:   affine.store %[[OLD_A]], %[[B]][]
// CHECK-NEXT: } {tag}
// CHECK-NEXT: %[[LAST:.*]] = affine.load %[[B]][]
// CHECK-NEXT: return %[[LAST]]
func.func @swap(%n: index, %x: f32, %y: f32) -> f32 {
  %r:2 = affine.for %i = 1 to %n step 2 iter_args(%a = %x, %b = %y) -> (f32, f32) {
    affine.yield %b, %a : f32, f32
  } {tag}
  return %r#1 : f32
}

// -----

// The buffer is outside the loops, so the stack does not grow; a sum over two loops has one.
// CHECK-LABEL: func @nested_sum
// CHECK:      %[[SUM:.*]] = memref.alloca()
// CHECK-NOT:  memref.alloca
// CHECK:      affine.store %{{.*}}, %[[SUM]][]
// CHECK-NEXT: affine.for
// CHECK-NEXT:   affine.for
// CHECK-NEXT:     affine.load %[[SUM]][]
// CHECK:          affine.store %{{.*}}, %[[SUM]][]
// CHECK-NEXT:   }
// CHECK-NEXT: }
func.func @nested_sum(%A: memref<8x8x8xf32>, %B: memref<8xf32>, %zero: f32) {
  affine.for %i = 0 to 8 {
    %total = affine.for %j = 0 to 8 iter_args(%outer = %zero) -> f32 {
      %row = affine.for %k = 0 to 8 iter_args(%inner = %outer) -> f32 {
        %a = affine.load %A[%i, %j, %k] : memref<8x8x8xf32>
        %next = arith.addf %inner, %a : f32
        affine.yield %next : f32
      }
      affine.yield %row : f32
    }
    affine.store %total, %B[%i] : memref<8xf32>
  }
  return
}

// -----

// Each reduction starts from its identity.
// CHECK-LABEL: func @parallel_reductions
// CHECK:      %[[LOWEST:.*]] = arith.constant 0xFF800000 : f32
// CHECK:      affine.store %[[LOWEST]], %[[MAX:.*]][]
// CHECK:      %[[ONE:.*]] = arith.constant 1.000000e+00 : f32
// CHECK:      affine.store %[[ONE]], %[[PRODUCT:.*]][]
// CHECK-NEXT: affine.for %[[I:.*]] = 0 to min #{{.*}} step 2 {
// CHECK-NEXT:   affine.for %[[J:.*]] = 3 to
// CHECK-NEXT:     %[[A:.*]] = affine.load %{{.*}}[%[[I]], %[[J]]]
// CHECK-NEXT:     %[[OLD:.*]] = affine.load %[[MAX]][]
// CHECK-NEXT:     arith.maximumf %[[OLD]], %[[A]]
// CHECK:          %[[NEW:.*]] = arith.mulf
// CHECK-NEXT:     affine.store %[[NEW]], %[[PRODUCT]][]
// CHECK-COUNT-2: } {polyacc.parallel}
func.func @parallel_reductions(%n: index, %A: memref<?x9xf32>) -> (f32, f32) {
  %r:2 = affine.parallel (%i, %j) = (0, 3) to (min(symbol(%n), 50), 9) step (2, 1)
      reduce ("maximumf", "mulf") -> (f32, f32) {
    %a = affine.load %A[%i, %j] : memref<?x9xf32>
    affine.yield %a, %a : f32, f32
  }
  return %r#0, %r#1 : f32, f32
}

// -----

// The iterations of a parallel loop do not share a buffer, nor leave one on the stack.
// CHECK-LABEL: func @inside_parallel
// CHECK:      affine.parallel
// CHECK:        %[[CELL:.*]] = memref.alloc()
// CHECK:        affine.load %[[CELL]][]
// CHECK:        affine.load %[[CELL]][]
// CHECK-NEXT:   memref.dealloc %[[CELL]]
func.func @inside_parallel(%A: memref<8x8xi32>, %B: memref<8xi32>) {
  affine.parallel (%i) = (0) to (8) {
    %sum = affine.parallel (%j) = (0) to (8) reduce ("addi") -> i32 {
      %a = affine.load %A[%i, %j] : memref<8x8xi32>
      affine.yield %a : i32
    }
    affine.store %sum, %B[%i] : memref<8xi32>
  }
  return
}

// -----

// A reduction of scf.parallel starts from its initial value, and has its own operator.
// CHECK-LABEL: func @scf_reduction
// CHECK-SAME: %[[SEED:[^:]*]]: i32)
// CHECK:      affine.store %[[SEED]], %[[CELL:.*]][]
// CHECK:      scf.for
// CHECK-NEXT:   %[[A:.*]] = memref.load
// CHECK-NEXT:   %[[OLD:.*]] = affine.load %[[CELL]][]
// CHECK-NEXT:   %[[NEW:.*]] = arith.maxsi %[[OLD]], %[[A]]
// CHECK-NEXT:   affine.store %[[NEW]], %[[CELL]][]
// CHECK-NEXT: } {polyacc.parallel}
func.func @scf_reduction(%n: index, %A: memref<?xi32>, %seed: i32) -> i32 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %r = scf.parallel (%i) = (%c0) to (%n) step (%c1) init (%seed) -> i32 {
    %a = memref.load %A[%i] : memref<?xi32>
    scf.reduce(%a : i32) {
    ^bb0(%x: i32, %y: i32):
      %z = arith.maxsi %x, %y : i32
      scf.reduce.return %z : i32
    }
  }
  return %r : i32
}

// -----

// A buffer that is only passed along needs no carrying.
// CHECK-LABEL: func @passed_along
// CHECK-NOT: iter_args
// CHECK: return %arg0
func.func @passed_along(%A: memref<8xf32>, %x: f32) -> memref<8xf32> {
  %r = affine.for %i = 0 to 8 iter_args(%B = %A) -> memref<8xf32> {
    affine.store %x, %B[%i] : memref<8xf32>
    affine.yield %B : memref<8xf32>
  }
  return %r : memref<8xf32>
}

// -----

// Only scalars move to memory.
// CHECK-LABEL: func @tensor
// CHECK: iter_args
func.func @tensor(%t: tensor<4xf32>) -> tensor<4xf32> {
  %r = affine.for %i = 0 to 8 iter_args(%a = %t) -> tensor<4xf32> {
    %b = arith.negf %a : tensor<4xf32>
    affine.yield %b : tensor<4xf32>
  }
  return %r : tensor<4xf32>
}

// -----

// A load in a loop could not serve as a symbol, as this result does.
// CHECK-LABEL: func @symbol
// CHECK: iter_args
func.func @symbol(%n: index, %m: index, %A: memref<?xf32>, %x: f32) {
  affine.for %i = 0 to 8 {
    %at = affine.for %k = 0 to 2 iter_args(%p = %n) -> index {
      %next = arith.muli %p, %m : index
      affine.yield %next : index
    }
    affine.store %x, %A[symbol(%at)] : memref<?xf32>
  }
  return
}
