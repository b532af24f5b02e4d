// RUN: polyacc-opt %s --split-input-file --polyacc-import --verify-diagnostics | FileCheck %s

// A SCoP runs from its first loop to its last. What would split it moves out of the way.
// CHECK-LABEL: func @maximal
// CHECK-NEXT: affine.store
// CHECK-NEXT: math.sqrt
// CHECK-NEXT: memref.alloc
// CHECK-NEXT: polyacc.scop
// CHECK:        polyacc.stmt "S1" "{ S1[] }"
// CHECK:      } original {
// CHECK-COUNT-2: affine.for
// CHECK:        }
// CHECK-NEXT: }
// CHECK-NEXT: memref.dealloc
// CHECK-NEXT: affine.store
func.func @maximal(%x: f32, %A: memref<8xf32>) -> memref<8xf32> {
  affine.store %x, %A[0] : memref<8xf32>
  affine.for %i = 1 to 8 {
    affine.store %x, %A[%i] : memref<8xf32>
  }
  %root = math.sqrt %x : f32
  affine.store %root, %A[3] : memref<8xf32>
  memref.dealloc %A : memref<8xf32>
  %B = memref.alloc() : memref<8xf32>
  affine.for %i = 1 to 8 {
    affine.store %root, %B[%i] : memref<8xf32>
  }
  affine.store %x, %B[0] : memref<8xf32>
  return %B : memref<8xf32>
}

// -----

// A SCoP has no results, so a loaded value that outlives it parts the nests.
// CHECK-LABEL: func @used_after
// CHECK-COUNT-2: polyacc.scop
func.func @used_after(%x: f32, %A: memref<8xf32>) -> f32 {
  affine.for %i = 0 to 8 {
    affine.store %x, %A[%i] : memref<8xf32>
  }
  // expected-remark @+1 {{'affine.load' gives a value that is used after the nests around it}}
  %a = affine.load %A[3] : memref<8xf32>
  affine.for %i = 0 to 8 {
    affine.store %a, %A[%i] : memref<8xf32>
  }
  return %a : f32
}

// -----

// What is loaded from a buffer that no other name can reach is loaded again after the SCoP.
// CHECK-LABEL: func @loaded_again
// CHECK:      polyacc.scop
// CHECK-NOT:  polyacc.scop
// CHECK:      } original {
// CHECK-COUNT-2: affine.for
// CHECK:      %[[LAST:.*]] = affine.load
// CHECK-NEXT: return %[[LAST]]
func.func @loaded_again(%A: memref<8xf32>) -> f32 {
  %cell = memref.alloca() : memref<f32>
  affine.for %i = 0 to 8 {
    %a = affine.load %A[%i] : memref<8xf32>
    affine.store %a, %cell[] : memref<f32>
  }
  %last = affine.load %cell[] : memref<f32>
  affine.for %i = 0 to 8 {
    affine.store %last, %A[%i] : memref<8xf32>
  }
  return %last : f32
}

// -----

// An assertion becomes a run condition, and a division that it guards stays behind it.
// CHECK-LABEL: func @assertions
// CHECK-NOT:  arith.divsi
// CHECK:      polyacc.assume %{{.*}} "an assertion fails: zero"
// CHECK-NEXT: polyacc.forbid "[p0] -> { [i0] : 0 <= i0 < 8 and p0 <= i0 }" "an assertion fails: far"
// CHECK:      } original {
// CHECK:        cf.assert
// CHECK-NEXT:   arith.divsi
func.func @assertions(%n: index, %x: i32, %nonzero: i1, %A: memref<8xi32>) {
  affine.for %i = 0 to 8 {
    affine.store %x, %A[%i] : memref<8xi32>
  }
  cf.assert %nonzero, "zero"
  %one = arith.divsi %x, %x : i32
  affine.for %i = 0 to 8 {
    %near = arith.cmpi slt, %i, %n : index
    cf.assert %near, "far"
    affine.store %one, %A[%i] : memref<8xi32>
  }
  return
}

// -----

// A bound that the first nest computes is a parameter of a second SCoP.
// CHECK-LABEL: func @computed_bound
// CHECK: } original {
// CHECK: %[[N:.*]] = affine.load
// CHECK: polyacc.param "p0" %[[N]]
func.func @computed_bound(%A: memref<8xindex>) {
  affine.for %i = 0 to 8 {
    affine.store %i, %A[%i] : memref<8xindex>
  }
  %n = affine.load %A[3] : memref<8xindex>
  affine.for %i = 0 to %n {
    affine.store %n, %A[%i] : memref<8xindex>
  }
  return
}

// -----

// A buffer is dead after a SCoP only if it is local, does not escape, and is not read later.
// CHECK-LABEL: func @liveness
// CHECK: polyacc.array "A0" %{{.*}} {dead_after} :
// CHECK: polyacc.array "A1" %{{[^ ]*}} :
// CHECK: polyacc.array "A2" %{{[^ ]*}} :
// CHECK: polyacc.array "A3" %{{[^ ]*}} :
func.func @liveness(%argument: memref<f32>) -> (f32, memref<f32, strided<[], offset: ?>>) {
  %dead = memref.alloc() : memref<f32>
  %read = memref.alloca() : memref<f32>
  %viewed = memref.alloc() : memref<f32>
  %view = memref.cast %viewed : memref<f32> to memref<f32, strided<[], offset: ?>>
  affine.for %i = 0 to 8 {
    %x = affine.load %dead[] : memref<f32>
    affine.store %x, %read[] : memref<f32>
    affine.store %x, %viewed[] : memref<f32>
    affine.store %x, %argument[] : memref<f32>
  }
  memref.dealloc %dead : memref<f32>
  %last = affine.load %read[] : memref<f32>
  return %last, %view : f32, memref<f32, strided<[], offset: ?>>
}

// -----

// The next iteration of a host loop reads a buffer from outside it, but gets a new one from inside.
// CHECK-LABEL: func @liveness_in_a_loop
// CHECK: polyacc.array "A0" %{{[^ ]*}} :
// CHECK: polyacc.array "A1" %{{.*}} {dead_after} :
func.func @liveness_in_a_loop(%from: index, %to: index, %step: index) {
  %outside = memref.alloca() : memref<f32>
  scf.for %t = %from to %to step %step {
    %inside = memref.alloca() : memref<f32>
    affine.for %i = 0 to 8 {
      %x = affine.load %outside[] : memref<f32>
      %y = affine.load %inside[] : memref<f32>
      affine.store %x, %inside[] : memref<f32>
      affine.store %y, %outside[] : memref<f32>
    }
    // expected-remark @+1 {{'vector.print' has no polyhedral model}}
    vector.print %t : index
  }
  return
}

// -----

// Loops that write nothing are left alone.
// CHECK-LABEL: func @no_statement
// CHECK-NOT: polyacc.scop
func.func @no_statement(%A: memref<8xf32>) {
  affine.for %i = 0 to 8 {
    %a = affine.load %A[%i] : memref<8xf32>
  }
  return
}
