// RUN: polyacc-opt %s --split-input-file --polyacc-raise | FileCheck %s
// RUN: polyacc verify %s --device emulator --entry calls
// RUN: polyacc verify %s --device emulator --entry structured
// RUN: polyacc verify %s --device emulator --entry counters --arg 0=9 --arg 1=7

// Callees are inlined, with their branches, their calls and their accesses. Their stack buffers
// move to the heap.
// CHECK-LABEL: func @calls
// CHECK-NOT:  call
// CHECK:      scf.if
// CHECK:      math.sqrt
// CHECK:      %[[BUFFER:.*]] = memref.alloc()
// CHECK:      memref.dealloc %[[BUFFER]]
// CHECK-NOT:  call
// CHECK:      return
func.func private @sqrtf(f32) -> f32
func.func private @root(%x: f32) -> f32 {
  %c0_f32 = arith.constant 0.0 : f32
  %positive = arith.cmpf ogt, %x, %c0_f32 : f32
  cf.cond_br %positive, ^real, ^none
^real:
  %y = func.call @sqrtf(%x) : (f32) -> f32
  return %y : f32
^none:
  return %x : f32
}
func.func private @put(%A: memref<64xf32>, %i: index, %x: f32) {
  %cell = memref.alloca() : memref<f32>
  affine.store %x, %cell[] : memref<f32>
  %y = affine.load %cell[] : memref<f32>
  affine.store %y, %A[symbol(%i)] : memref<64xf32>
  return
}
func.func @calls(%A: memref<64xf32>) {
  affine.for %i = 0 to 64 {
    %a = affine.load %A[%i] : memref<64xf32>
    %b = func.call @root(%a) : (f32) -> f32
    func.call @put(%A, %i, %b) : (memref<64xf32>, index, f32) -> ()
  }
  return
}

// -----

// Not a callee that prints or recurses, nor any in a loop that stays on the host anyway.
// CHECK-LABEL: func @kept
// CHECK: call @show
// CHECK: call @same
// CHECK: call @forever
func.func private @same(%x: index) -> index {
  return %x : index
}
func.func private @show(%x: index) {
  vector.print %x : index
  return
}
func.func private @forever() {
  func.call @forever() : () -> ()
  return
}
func.func @kept() {
  affine.for %i = 0 to 8 {
    func.call @show(%i) : (index) -> ()
    %j = func.call @same(%i) : (index) -> index
  }
  affine.for %i = 0 to 8 {
    func.call @forever() : () -> ()
  }
  return
}

// -----

// linalg and a copy beside it become loops, and the index dialect becomes arith.
// CHECK-LABEL: func @structured
// CHECK-COUNT-2: scf.for
// CHECK-NOT:     index.
// CHECK:         arith.cmpi ult
// CHECK-NOT:     memref.copy
func.func @structured(%A: memref<64xi1>, %B: memref<64xi1>) {
  memref.copy %A, %B : memref<64xi1> to memref<64xi1>
  linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
      outs(%A : memref<64xi1>) {
  ^bb0(%old: i1):
    %i = linalg.index 0 : index
    %square = index.mul %i, %i
    %limit = index.constant 99
    %small = index.cmp ult(%square, %limit)
    linalg.yield %small : i1
  }
  return
}

// -----

// A while loop that counts is a for loop, and a counter is a function of the loops' variables.
// CHECK-LABEL: func @counters
// CHECK-NOT: scf.while
// CHECK-NOT: iter_args
// CHECK-NOT: memref.alloca
// CHECK:     return
func.func @counters(%n: index, %m: index, %A: memref<9x9xi32>, %B: memref<81xi32>) -> index {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %end = scf.for %i = %c0 to %n step %c1 iter_args(%start = %c0) -> index {
    %r:2 = scf.while (%j = %c0, %k = %start) : (index, index) -> (index, index) {
      %go = arith.cmpi slt, %j, %m : index
      scf.condition(%go) %k, %j : index, index
    } do {
    ^bb0(%k: index, %j: index):
      %a = memref.load %A[%i, %j] : memref<9x9xi32>
      memref.store %a, %B[%k] : memref<81xi32>
      %next_k = arith.addi %k, %c1 : index
      %next_j = arith.addi %j, %c1 : index
      scf.yield %next_j, %next_k : index, index
    }
    scf.yield %r#0 : index
  }
  return %end : index
}

// -----

// A size in a local buffer leaves the loop. One in an argument might be overwritten.
// CHECK-LABEL: func @sizes
// CHECK:      affine.load
// CHECK-NEXT: affine.for
// CHECK-NEXT: affine.load %arg1[]
func.func @sizes(%n: i32, %Other: memref<i32>, %A: memref<8xi32>) {
  %local = memref.alloca() : memref<i32>
  affine.store %n, %local[] : memref<i32>
  affine.for %i = 0 to 8 {
    %x = affine.load %local[] : memref<i32>
    %y = affine.load %Other[] : memref<i32>
    %z = arith.addi %x, %y : i32
    affine.store %z, %A[%i] : memref<8xi32>
  }
  return
}

// -----

// A local scalar that both branches set is surely written.
// CHECK-LABEL: func @both_branches
// CHECK:      %[[CHOSEN:.*]] = scf.if
// CHECK-NOT:    affine.store
// CHECK:      affine.store %[[CHOSEN]]
// CHECK-NEXT: affine.load
func.func @both_branches(%x: i32, %y: i32, %Mask: memref<8xi1>, %A: memref<8xi32>) {
  %cell = memref.alloca() : memref<i32>
  affine.for %i = 0 to 8 {
    %first = affine.load %Mask[%i] : memref<8xi1>
    scf.if %first {
      affine.store %x, %cell[] : memref<i32>
    } else {
      affine.store %y, %cell[] : memref<i32>
    }
    %z = affine.load %cell[] : memref<i32>
    affine.store %z, %A[%i] : memref<8xi32>
  }
  return
}
