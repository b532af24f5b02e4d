// RUN: polyacc-opt %s --polyacc-import --polyacc-schedule --polyacc-to-cpu | FileCheck %s

// The optimised code runs only if the session's checks pass, and else the original does.
// CHECK-LABEL: func.func @add(
// CHECK:         %[[SESSION:.*]] = polyacc.open
// CHECK:         polyacc.require {{.*}} "the estimated work is below
// CHECK-COUNT-2: polyacc.touch
// CHECK:         call @polyacc_has_vector_units
// CHECK-NOT:     polyacc.connect
// CHECK:         %[[DONE:.*]] = polyacc.close %[[SESSION]]
// CHECK:         scf.if %[[DONE]]
// CHECK:           call @add_0(
// CHECK:         affine.for

// Threads share the rows, each of which is a loop for the vectoriser.
// CHECK-LABEL: func.func private @add_0(
// CHECK-SAME:    !llvm.ptr {llvm.noalias}
// CHECK:         omp.wsloop nowait schedule(static)
// CHECK:           call @add_1(
// CHECK-LABEL: func.func private @add_1(
// CHECK:         scf.for
// CHECK:           llvm.store {{.*}} {access_groups =
// CHECK:         } {loop_annotation =
func.func @add(%m: index, %n: index, %A: memref<?x?xf32>, %B: memref<?x?xf32>) {
  affine.for %j = 0 to %n {
    affine.for %i = 0 to %m {
      %a = affine.load %A[%i, %j] : memref<?x?xf32>
      %b = affine.load %B[%i, %j] : memref<?x?xf32>
      %sum = arith.addf %a, %b : f32
      affine.store %sum, %B[%i, %j] : memref<?x?xf32>
    }
  }
  return
}
