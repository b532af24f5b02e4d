// RUN: polyacc-opt %s --split-input-file --polyacc-import --verify-diagnostics | FileCheck %s

// A value from an outer loop is computed again if its array stays unchanged.
// CHECK-LABEL: func @reload
// CHECK-NOT:  polyacc.temporary
// CHECK:      polyacc.stmt "S0"
// CHECK:        %[[A:.*]] = polyacc.read "{ S0[i0, i1] -> A0[i0] }"
// CHECK-NEXT:   %[[SCALED:.*]] = arith.mulf %{{.*}}, %[[A]]
// CHECK-NEXT:   polyacc.write %[[SCALED]] "{ S0[i0, i1] -> A1[i0, i1] }"
// CHECK-NEXT: }
// CHECK-NEXT: } original {
func.func @reload(%alpha: f32, %A: memref<8xf32>, %B: memref<8x8xf32>) {
  affine.for %i = 0 to 8 {
    %a = affine.load %A[%i] : memref<8xf32>
    %scaled = arith.mulf %alpha, %a : f32
    affine.for %j = 0 to 8 {
      affine.store %scaled, %B[%i, %j] : memref<8x8xf32>
    }
  }
  return
}

// -----

// A later store in the inner loop precedes the use in the next iteration: a temporary keeps the
// value, widened if no array could hold it.
// CHECK-LABEL: func @spill
// CHECK:      polyacc.temporary "T0" rank 0 : i32
// CHECK:      polyacc.stmt "S0"
// CHECK:        %[[WIDE:.*]] = arith.extsi %{{.*}} : i17 to i32
// CHECK-NEXT:   polyacc.write %[[WIDE]] "{ S0[i0] -> T0[] }"
// CHECK:      polyacc.stmt "S1"
// CHECK:        %[[T:.*]] = polyacc.read "{ S1[i0, i1] -> T0[] }"
// CHECK-NEXT:   arith.trunci %[[T]] : i32 to i17
func.func @spill(%x: i32, %A: memref<8xi32>, %B: memref<8x8xi32>) {
  affine.for %i = 0 to 8 {
    %a = affine.load %A[%i] : memref<8xi32>
    %narrow = arith.trunci %a : i32 to i17
    affine.for %j = 0 to 8 {
      %b = arith.extui %narrow : i17 to i32
      affine.store %b, %B[%i, %j] : memref<8x8xi32>
      affine.store %x, %A[%j] : memref<8xi32>
    }
  }
  return
}

// -----

// The stores of a swap are one statement, with the one between them, which is handed the stored
// value. The last store is independent.
// CHECK-LABEL: func @swap
// CHECK:      polyacc.stmt "S0"
// CHECK:        %[[A:.*]] = polyacc.read "{ S0[i0] -> A0[i0] }"
// CHECK-NEXT:   %[[B:.*]] = polyacc.read "{ S0[i0] -> A1[i0] }"
// CHECK-NEXT:   polyacc.write %[[B]] "{ S0[i0] -> A0[i0] }"
// CHECK-NEXT:   polyacc.write %[[B]] "{ S0[i0] -> A2[i0] }"
// CHECK-NEXT:   polyacc.write %[[A]] "{ S0[i0] -> A1[i0] }"
// CHECK-NEXT: }
// CHECK-NEXT: polyacc.stmt "S1"
func.func @swap(%x: f32, %A: memref<8xf32>, %B: memref<8xf32>, %C: memref<9xf32>) {
  affine.for %i = 0 to 8 {
    %a = affine.load %A[%i] : memref<8xf32>
    %b = affine.load %B[%i] : memref<8xf32>
    affine.store %b, %A[%i] : memref<8xf32>
    %again = affine.load %A[%i] : memref<8xf32>
    affine.store %again, %C[%i] : memref<9xf32>
    affine.store %a, %B[%i] : memref<8xf32>
    affine.store %x, %C[%i + 1] : memref<9xf32>
  }
  return
}

// -----

// After a store that may reach an element, the element is read again.
// CHECK-LABEL: func @maybe_overwritten
// CHECK:      polyacc.read "{ S0[i0] -> A0[3] }"
// CHECK-NEXT: polyacc.write %{{.*}} "{ S0[i0] -> A0[i0] }"
// CHECK-NEXT: polyacc.read "{ S0[i0] -> A0[3] }"
func.func @maybe_overwritten(%x: f32, %A: memref<8xf32>, %B: memref<8xf32>) {
  affine.for %i = 0 to 8 {
    %before = affine.load %A[3] : memref<8xf32>
    affine.store %x, %A[%i] : memref<8xf32>
    %after = affine.load %A[3] : memref<8xf32>
    %change = arith.subf %after, %before : f32
    affine.store %change, %B[%i] : memref<8xf32>
  }
  return
}

// -----

// An invariant comparison is hoisted; an invariant division stays under its guard.
// CHECK-LABEL: func @guarded_division
// CHECK:      %[[SAFE:.*]] = arith.cmpi
// CHECK-NEXT: polyacc.scop
// CHECK:        scf.if %[[SAFE]] {
// CHECK-NEXT:     %[[Q:.*]] = arith.floordivsi
// CHECK-NEXT:     polyacc.write %[[Q]] "{ S0[i0] -> A0[i0 + 1] }"
// CHECK-NEXT:   }
func.func @guarded_division(%a: i32, %d: i32, %zero: i32, %A: memref<9xi32>) {
  affine.for %i = 0 to 8 {
    %safe = arith.cmpi ne, %d, %zero : i32
    scf.if %safe {
      %q = arith.floordivsi %a, %d : i32
      %next = affine.apply affine_map<(i) -> (i + 1)>(%i)
      affine.store %q, %A[%next] : memref<9xi32>
    }
  }
  return
}

// -----

// Affine operations that the model cannot absorb become arith and scf.
// CHECK-LABEL: func @affine_as_data
// CHECK:      ^bb0(%[[I:.*]]: index):
// CHECK:        %[[INSIDE:.*]] = arith.cmpi sge
// CHECK-NEXT:   scf.if %[[INSIDE]] {
// CHECK:          %[[LEAST:.*]] = arith.minsi %[[I]], %{{.*}} : index
// CHECK-NEXT:     polyacc.write %[[LEAST]]
func.func @affine_as_data(%enabled: i1, %A: memref<8xindex>) {
  affine.for %i = 0 to 8 {
    scf.if %enabled {
      affine.if affine_set<(i) : (i - 2 >= 0)>(%i) {
        %least = affine.min affine_map<(i) -> (i, 5)>(%i)
        affine.store %least, %A[%i] : memref<8xindex>
      }
    }
  }
  return
}

// -----

// Buffers that are allocated in a loop are temporaries, and stay where they are in the original.
// A scalar that has just been stored is not loaded.
// CHECK-LABEL: func @local_buffers
// CHECK:      polyacc.temporary "T0" rank 0 : f32
// CHECK-NEXT: polyacc.temporary "T1" rank 1 : f32
// CHECK:      polyacc.kill "K0" "{ K0[i0] : 0 <= i0 < 8 }" array "T0"
// CHECK-NEXT: polyacc.kill "K1" "{ K1[i0] : 0 <= i0 < 8 }" array "T1"
// CHECK:      polyacc.stmt "S1"
// CHECK-NOT:    polyacc.read
// CHECK:        polyacc.write %{{.*}} "{ S1[i0] -> T1[i0] }"
// CHECK:      } original {
// CHECK-NEXT:   affine.for
// CHECK-NEXT:     memref.alloca
// CHECK-NEXT:     memref.alloc
func.func @local_buffers(%x: f32, %A: memref<8xf32>) {
  affine.for %i = 0 to 8 {
    %scalar = memref.alloca() : memref<1xf32>
    %row = memref.alloc() : memref<8xf32>
    affine.store %x, %scalar[0] : memref<1xf32>
    %s = affine.load %scalar[0] : memref<1xf32>
    affine.store %s, %row[%i] : memref<8xf32>
    %r = affine.load %row[%i] : memref<8xf32>
    affine.store %r, %A[%i] : memref<8xf32>
    memref.dealloc %row : memref<8xf32>
  }
  return
}

// -----

// A sum runs before the store that would spoil its term, so that it stays a statement of its own.
// So does each sum under one condition.
// CHECK-LABEL: func @accumulators
// CHECK:      polyacc.stmt "S0"
// CHECK:        polyacc.write %{{.*}} "{ S0[i0] -> A2[] }"
// CHECK:      polyacc.stmt "S1"
// CHECK:        scf.if
// CHECK:          polyacc.write %{{.*}} "{ S1[i0] -> A1[] }"
// CHECK:      polyacc.stmt "S2"
// CHECK:        polyacc.write %{{.*}} "{ S2[i0] -> A0[i0] }"
func.func @accumulators(%x: i32, %A: memref<8xi32>, %Sum: memref<i32>, %Count: memref<i32>) {
  affine.for %i = 0 to 8 {
    %a = affine.load %A[%i] : memref<8xi32>
    affine.store %x, %A[%i] : memref<8xi32>
    %big = arith.cmpi sgt, %a, %x : i32
    scf.if %big {
      %sum = affine.load %Sum[] : memref<i32>
      %more = arith.addi %sum, %a : i32
      affine.store %more, %Sum[] : memref<i32>
      %count = affine.load %Count[] : memref<i32>
      %next = arith.addi %count, %x : i32
      affine.store %next, %Count[] : memref<i32>
    }
  }
  return
}
