// RUN: polyacc-opt %s --polyacc-raise --polyacc-import --polyacc-schedule --polyacc-to-gpu | FileCheck %s

!vector = memref<?xf32>
func.func private @printF32(f32)
func.func private @unknown()

// It runs one session, and so begins no span. Its host version announces what it touches.
// CHECK-LABEL: func private @fill(
// CHECK-NOT:   polyacc.begin_span
// CHECK:       polyacc.place
// CHECK:       polyacc.close
// CHECK:       polyacc.access %arg1 {{.*}} {host_version, read, written}
// CHECK-NEXT:  affine.for
func.func private @fill(%n: index, %x: !vector, %v: f32) {
  affine.for %i = 0 to %n {
    affine.store %v, %x[%i] : !vector
  }
  return
}

// Its caller speaks for it, since it would announce each of many accesses.
// CHECK-LABEL: func private @count_down(
// CHECK-NOT:   polyacc.access
func.func private @count_down(%n: index, %x: !vector) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %v = memref.load %x[%n] : !vector
  func.call @printF32(%v) : (f32) -> ()
  %goes_on = arith.cmpi sgt, %n, %c0 : index
  scf.if %goes_on {
    %less = arith.subi %n, %c1 : index
    func.call @count_down(%less, %x) : (index, !vector) -> ()
  }
  return
}

// CHECK-LABEL: func @twice(
// CHECK-NEXT:  polyacc.begin_span
// CHECK:       %[[LOCAL:.*]] = memref.alloca
// CHECK:       call @fill
// CHECK:       polyacc.access %arg1 {{.*}} {read}
// CHECK-NEXT:  memref.load
// CHECK-NEXT:  call @printF32
// CHECK:       polyacc.access %arg1 {{.*}} {written}
// CHECK-NEXT:  memref.store
// CHECK-NEXT:  %[[STATE:.*]] = polyacc.suspend
// CHECK-NEXT:  call @unknown
// CHECK-NEXT:  polyacc.resume %[[STATE]]
// CHECK:       polyacc.access %arg1 {{.*}} {read}
// CHECK-NEXT:  call @count_down
// CHECK:       polyacc.access %[[LOCAL]] {{.*}} {written}
// CHECK-NEXT:  polyacc.end_span
// CHECK-NEXT:  return
func.func @twice(%n: index, %x: !vector, %v: f32) {
  %c0 = arith.constant 0 : index
  %local = memref.alloca(%n) : !vector
  func.call @fill(%n, %x, %v) : (index, !vector, f32) -> ()
  %first = memref.load %x[%c0] : !vector
  func.call @printF32(%first) : (f32) -> ()
  memref.store %v, %x[%c0] : !vector
  func.call @unknown() : () -> ()
  func.call @fill(%n, %local, %v) : (index, !vector, f32) -> ()
  func.call @count_down(%n, %x) : (index, !vector) -> ()
  return
}
