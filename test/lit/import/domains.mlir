// RUN: polyacc-opt %s --split-input-file --polyacc-import --verify-diagnostics | FileCheck %s
// A second import finds nothing new.
// RUN: polyacc-opt %s --split-input-file --polyacc-import --polyacc-import | FileCheck %s

// An imperfect, triangular nest. Two casts of one integer are one parameter.
// CHECK-LABEL: func @triangular
// CHECK: polyacc.scop context "[p0] -> { : }" source_order "{ domain:
// CHECK-SAME: child: { schedule: \22[p0] -> [{ S0[i0] -> [(i0)]; S1[i0, i1] -> [(i0)] }]\22, child: { sequence: [
// CHECK-SAME: { filter: \22[p0] -> { S0[i0] }\22 },
// CHECK-SAME: { filter: \22[p0] -> { S1[i0, i1] }\22, child: { schedule: \22[p0] -> [{ S1[i0, i1] -> [(i1)] }]\22 } } ] } } }"
// CHECK-NEXT: polyacc.param "p0"
// CHECK-NEXT: polyacc.array "A0"
// CHECK-NEXT: polyacc.stmt "S0" "[p0] -> { S0[i0] : 0 <= i0 < p0 }"
// CHECK:      polyacc.stmt "S1" "[p0] -> { S1[i0, i1] : 0 <= i0 < p0 and i0 + 1 <= i1 < p0 }"
// CHECK:        polyacc.write %{{.*}} "[p0] -> { S1[i0, i1] -> A0[-i0 + p0 - 1, i1] }"
// CHECK:      } original {
// CHECK-NEXT:   affine.for
// CHECK-NEXT:     affine.store
// CHECK-NEXT:     affine.for
// CHECK-NEXT:       affine.store
func.func @triangular(%size: i32, %A: memref<?x?xf64>, %x: f64) {
  %n = arith.index_cast %size : i32 to index
  %again = arith.index_cast %size : i32 to index
  affine.for %i = 0 to %n {
    affine.store %x, %A[%i, %i] : memref<?x?xf64>
    affine.for %j = affine_map<(i) -> (i + 1)>(%i) to %again {
      affine.store %x, %A[symbol(%again) - 1 - %i, %j] : memref<?x?xf64>
    }
  }
  return
}

// -----

// Steps count from the greatest lower bound.
// CHECK-LABEL: func @steps
// CHECK: S0[i0, i1] : 1 <= i0 < p0 and ((i0 - 1) mod 4) = 0 and i0 <= i1 and 6 <= i1 < i0 + 5 and i1 < p0
// CHECK-SAME: and (6 <= i0 and ((-i0 + i1) mod 3) = 0 or i0 <= 6 and ((i1 - 6) mod 3) = 0) }
func.func @steps(%n: index, %A: memref<?xf32>, %x: f32) {
  affine.for %i = 1 to %n step 4 {
    affine.for %j = max affine_map<(i) -> (i, 6)>(%i) to min affine_map<(i)[n] -> (i + 5, n)>(%i)[%n] step 3 {
      affine.store %x, %A[%j] : memref<?xf32>
    }
  }
  return
}

// -----

// Constants and static dimensions are folded; affine.apply and affine.min are composed.
// CHECK-LABEL: func @composed
// CHECK:      %[[ROWS:.*]] = memref.dim %{{.*}}, %c0_
// CHECK:      polyacc.param "p0" %[[ROWS]]
// CHECK-NEXT: polyacc.array
// CHECK-NEXT: "[p0] -> { S0[i0, i1] : 1 <= i0 < p0 - 1 and i0 < 99 and 0 <= i1 < 7 }"
// CHECK:      A0[2*floor((i0 - 3)/2) + ceil((i1)/4), ((i0 + i1 - 3) mod 7)]
func.func @composed(%A: memref<?x7xf32, strided<[?, 2], offset: ?>, 1>, %x: f32) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %rows = memref.dim %A, %c0 : memref<?x7xf32, strided<[?, 2], offset: ?>, 1>
  %columns = memref.dim %A, %c1 : memref<?x7xf32, strided<[?, 2], offset: ?>, 1>
  %last = affine.apply affine_map<()[n] -> (n - 1)>()[%rows]
  %end = affine.min affine_map<()[n] -> (n, 99)>()[%last]
  affine.for %i = %c1 to %end {
    affine.for %j = 0 to %columns {
      %k = affine.apply affine_map<(i) -> (i - 3)>(%i)
      affine.store %x, %A[(%k floordiv 2) * 2 + %j ceildiv 4, (%k + %j) mod 7]
          : memref<?x7xf32, strided<[?, 2], offset: ?>, 1>
    }
  }
  return
}

// -----

// The else branch has the complement of the whole conjunction.
// Both loops are declared parallel.
// CHECK-LABEL: func @branches
// CHECK-COUNT-2: coincident: [ 1 ]
// CHECK: polyacc.stmt "S0" "{ S0[i0, i1] : 0 <= i0 < 8 and 2 <= i1 < 9 and ((i1 - 2) mod 2) = 0 and 0 <= i0 - 2 and 0 = i0 - i1 }"
// CHECK: polyacc.stmt "S1" "{ S1[i0, i1] : {{.*}} and (i0 - 2 < 0 or (0 < i0 - i1 or i0 - i1 < 0)) }"
func.func @branches(%A: memref<8x9xf32>, %x: f32, %y: f32) {
  affine.parallel (%i, %j) = (0, 2) to (8, 9) step (1, 2) {
    affine.if affine_set<(i, j) : (i - 2 >= 0, i - j == 0)>(%i, %j) {
      affine.store %x, %A[%i, %j] : memref<8x9xf32>
    } else {
      memref.store %y, %A[%i, %j] : memref<8x9xf32>
    }
  }
  return
}

// -----

// A product of two values from above is a parameter like any other.
// CHECK-LABEL: func @product
// CHECK: %[[SIZE:.*]] = arith.muli
// CHECK: polyacc.param "p0" %[[SIZE]]
// CHECK-NOT: polyacc.param
func.func @product(%n: index, %m: index, %A: memref<?xf32>, %x: f32) {
  %size = affine.apply affine_map<()[n, m] -> (n * m)>()[%n, %m]
  affine.for %i = 0 to %size {
    affine.store %x, %A[%i] : memref<?xf32>
  }
  return
}
