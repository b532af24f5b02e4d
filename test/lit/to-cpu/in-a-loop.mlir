// RUN: polyacc-opt %s --polyacc-import --polyacc-schedule --polyacc-to-cpu | FileCheck %s

// In a loop of the host, a short nest opens no session.
// CHECK-LABEL: func.func @clear(
// CHECK:         call @length
// CHECK:         %[[LARGE:.*]] = arith.cmpf oge
// CHECK-NEXT:    scf.if %[[LARGE]] -> (i1)
// CHECK-NEXT:      polyacc.open
func.func private @length() -> index
func.func @clear(%rounds: index, %x: memref<?xf32>, %value: f32) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  scf.for %round = %c0 to %rounds step %c1 {
    %n = func.call @length() : () -> index
    scf.for %i = %c0 to %n step %c1 {
      memref.store %value, %x[%i] : memref<?xf32>
    }
  }
  return
}
