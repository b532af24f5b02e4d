// RUN: polyacc-opt %s --split-input-file --verify-roundtrip | polyacc-opt --split-input-file | FileCheck %s
// No upstream pass removes or merges these operations.
// RUN: polyacc-opt %s --split-input-file --canonicalize --cse | FileCheck %s

// The model of a SCoP.
// CHECK-LABEL: func @model
// CHECK-SAME: (%[[N:.*]]: index, %[[A:.*]]: memref<?xf64>)
// CHECK:      polyacc.scop context "[p0] -> { : }" source_order "old" schedule "new" {
// CHECK-NEXT:   polyacc.param "p0" %[[N]] : index
// CHECK-NEXT:   polyacc.array "A0" %[[A]] {dead_after} : memref<?xf64>
// CHECK-NEXT:   polyacc.temporary "T0" rank 0 : f64
// CHECK-NEXT:   polyacc.stmt "S0" "[p0] -> { S0[i0] : 0 <= i0 < p0 }" {
// CHECK-NEXT:   ^bb0(%{{.*}}: index):
// CHECK-NEXT:     %[[X:.*]] = polyacc.read "{ S0[i0] -> T0[] }" : f64
// CHECK-NEXT:     polyacc.read "{ S0[i0] -> T0[] }" : f64
// CHECK-NEXT:     polyacc.write %[[X]] "{ S0[i0] -> A0[i0] }" : f64
// CHECK-NEXT:   }
// CHECK-NEXT: } original {
// CHECK-NEXT: }
func.func @model(%n: index, %A: memref<?xf64>) {
  polyacc.scop context "[p0] -> { : }" source_order "old" schedule "new" {
    polyacc.param "p0" %n : index
    polyacc.array "A0" %A {dead_after} : memref<?xf64>
    polyacc.temporary "T0" rank 0 : f64
    polyacc.stmt "S0" "[p0] -> { S0[i0] : 0 <= i0 < p0 }" {
    ^bb0(%i: index):
      %x = polyacc.read "{ S0[i0] -> T0[] }" : f64
      %y = polyacc.read "{ S0[i0] -> T0[] }" : f64
      polyacc.write %x "{ S0[i0] -> A0[i0] }" : f64
    }
  } original {
  }
  return
}

// -----

// Run conditions, kills, data-dependent subscripts and accumulators.
// CHECK-LABEL: func @conditions
// CHECK:      polyacc.temporary "T0" rank 1 {cells = 1 : i64} : f64
// CHECK-NEXT: polyacc.forbid "[p0] -> { [] : p0 > 9 }" "too large"
// CHECK-NEXT: polyacc.assume %{{.*}} "asserted"
// CHECK-NEXT: polyacc.kill "K0" "{ K0[] }" array "T0"
// CHECK:      %[[X:.*]] = polyacc.read "r" at(%[[J:.*]]) {indirect = array<i64: 0>, reduction = "add"} : f64
// CHECK-NEXT: polyacc.write %[[X]] "r" at(%[[J]]) {indirect = array<i64: 0>} : f64
func.func @conditions(%j: index, %ok: i1) {
  polyacc.scop context "{ : }" source_order "old" {
    polyacc.temporary "T0" rank 1 {cells = 1} : f64
    polyacc.forbid "[p0] -> { [] : p0 > 9 }" "too large"
    polyacc.assume %ok "asserted"
    polyacc.kill "K0" "{ K0[] }" array "T0"
    polyacc.stmt "S0" "{ S0[] }" {
      %x = polyacc.read "r" at(%j) {indirect = array<i64: 0>, reduction = "add"} : f64
      polyacc.write %x "r" at(%j) {indirect = array<i64: 0>} : f64
    }
  } original {
  }
  return
}

// -----

// A session, with arrays of rank 2 and rank 0.
// CHECK-LABEL: func @session
// CHECK-SAME: (%[[A:.*]]: memref<?x?xf64>, %[[Z:.*]]: memref<i1>, %[[O:.*]]: i64, %[[N:.*]]: i64, %[[OK:.*]]: i1)
// CHECK-NEXT: %[[S:.*]] = polyacc.open "f at f.mlir:4:3" : !polyacc.session
// CHECK-NEXT: polyacc.require %[[S]], %[[OK]] "too little work"
// CHECK-NEXT: polyacc.touch %[[S]], %[[A]] from [%[[O]], %[[O]]] sizes [%[[N]], %[[N]]] {name = "A0", written} : memref<?x?xf64>
// CHECK-NEXT: polyacc.touch %[[S]], %[[Z]] from [] sizes [] : memref<i1>
// CHECK-NEXT: %[[SM:.*]] = polyacc.connect %[[S]] : i32
// CHECK-NEXT: %[[D:.*]] = polyacc.alloc %[[S]] extents [%[[N]], %[[N]]] of f64 limit 2147483647 : !llvm.ptr<1>
// CHECK-NEXT: polyacc.copy_in %[[S]], %[[A]] from [%[[O]], %[[O]]] sizes [%[[N]], %[[N]]] to %[[D]] extents [%[[N]], %[[N]]] : memref<?x?xf64>
// CHECK-NEXT: polyacc.launch %[[S]] @kernels::@f_0 blocks %[[N]] threads 256 args(%[[D]], %[[SM]] : !llvm.ptr<1>, i32)
// CHECK-NEXT: polyacc.launch %[[S]] @kernels::@f_1 blocks %[[N]] threads 32 args() {shared_bytes = 65536 : i32}
// CHECK-NEXT: polyacc.copy_out %[[S]], %[[Z]] from [] sizes [] to %[[D]] extents [] : memref<i1>
// CHECK-NEXT: polyacc.close %[[S]] : i1
func.func @session(%A: memref<?x?xf64>, %z: memref<i1>, %o: i64, %n: i64, %ok: i1) {
  %s = polyacc.open "f at f.mlir:4:3" : !polyacc.session
  polyacc.require %s, %ok "too little work"
  polyacc.touch %s, %A from [%o, %o] sizes [%n, %n] {name = "A0", written} : memref<?x?xf64>
  polyacc.touch %s, %z from [] sizes [] : memref<i1>
  %sm = polyacc.connect %s : i32
  %d = polyacc.alloc %s extents [%n, %n] of f64 limit 2147483647 : !llvm.ptr<1>
  polyacc.copy_in %s, %A from [%o, %o] sizes [%n, %n] to %d extents [%n, %n] : memref<?x?xf64>
  polyacc.launch %s @kernels::@f_0 blocks %n threads 256 args(%d, %sm : !llvm.ptr<1>, i32)
  polyacc.launch %s @kernels::@f_1 blocks %n threads 32 args() {shared_bytes = 65536 : i32}
  polyacc.copy_out %s, %z from [] sizes [] to %d extents [] : memref<i1>
  %done = polyacc.close %s : i1
  return
}

// -----

// CHECK-LABEL: func @span
// CHECK-SAME: (%[[A:.*]]: memref<?xf64>, %[[N:.*]]: i64)
// CHECK-NEXT: polyacc.begin_span
// CHECK-NEXT: %[[S:.*]] = polyacc.open "f" {constants} : !polyacc.session
// CHECK-NEXT: polyacc.next_piece %[[S]] rows %[[N]] unit 64
// CHECK-NEXT: polyacc.close
// CHECK-NEXT: polyacc.access %[[A]] from [%[[N]]] sizes [%[[N]]] {read, written} : memref<?xf64>
// CHECK-NEXT: %[[STATE:.*]] = polyacc.suspend
// CHECK-NEXT: polyacc.resume %[[STATE]]
// CHECK-NEXT: polyacc.end_span
func.func @span(%A: memref<?xf64>, %n: i64) {
  polyacc.begin_span
  %s = polyacc.open "f" {constants} : !polyacc.session
  %exists, %first, %end = polyacc.next_piece %s rows %n unit 64
  %done = polyacc.close %s : i1
  polyacc.access %A from [%n] sizes [%n] {read, written} : memref<?xf64>
  %state = polyacc.suspend
  polyacc.resume %state
  polyacc.end_span
  return
}
