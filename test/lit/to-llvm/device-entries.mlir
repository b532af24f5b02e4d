// RUN: polyacc-opt %s --split-input-file --polyacc-to-llvm --verify-diagnostics | FileCheck %s

// Both entries call one body. A failed session frees what is live, and returns.
// CHECK-LABEL: llvm.func @total({{.*}}) -> f32
// CHECK:       %[[NULL:.*]] = llvm.mlir.zero : !llvm.ptr
// CHECK:       llvm.call @polyacc.body.total({{.*}}, %[[NULL]])
// CHECK:       llvm.func @total_device(%{{[^:]*}}: !llvm.ptr, %{{[^:]*}}: i64, %{{[^:]*}}: i64, %{{[^:]*}}: !llvm.ptr, %{{[^:]*}}: !llvm.ptr) -> i32
// CHECK:       llvm.call @polyacc.body.total(
// CHECK:       llvm.func internal @polyacc.body.total({{.*}}, %[[CALL:[^:]*]]: !llvm.ptr) -> f32
// CHECK:       llvm.call @polyacc_open(%{{.*}}, %{{.*}}, %[[CALL]], %{{.*}})
// CHECK:       llvm.call @polyacc_fetch(
// CHECK:       llvm.call @polyacc_close(
// CHECK:       llvm.call @free(
// CHECK-NEXT:  llvm.mlir.zero : f32
// CHECK-NEXT:  llvm.return
// CHECK-NOT:   polyacc.leave
func.func @total(%x: memref<?x4xf32, strided<[?, 1], offset: ?>>) -> f32 attributes {polyacc.device_entry} {
  %sum = memref.alloc() : memref<f32>
  %s = polyacc.open "total" : !polyacc.session
  %bits = polyacc.fetch %s, %sum : memref<f32>
  %done = polyacc.close %s : i1
  %result = memref.load %sum[] : memref<f32>
  memref.dealloc %sum : memref<f32>
  return %result : f32
}

// -----

// Managed memory goes only where this module frees it.
// CHECK-LABEL: llvm.func @local(
// CHECK:       llvm.call @polyacc_malloc(
// CHECK:       llvm.call @polyacc_place(
// CHECK:       llvm.call @polyacc_free(
// CHECK-LABEL: llvm.func @returned(
// CHECK:       llvm.call @malloc(
func.func @local(%usable: i1, %n: i64) {
  %x = memref.alloc() : memref<8xf32>
  %s = polyacc.open "local" {managed} : !polyacc.session
  %device, %extent = polyacc.place %s, %x if %usable extents [%n] limit 99 alignment 16 : memref<8xf32> -> !llvm.ptr<1>, i64
  %done = polyacc.close %s : i1
  memref.dealloc %x : memref<8xf32>
  return
}
func.func @returned() -> memref<8xf32> {
  %x = memref.alloc() : memref<8xf32>
  return %x : memref<8xf32>
}

// -----

// expected-error @below {{this cannot have a `polyacc.device_entry`}}
func.func @returns_a_vector(%x: vector<8xf32>) -> vector<8xf32> attributes {polyacc.device_entry} {
  return %x : vector<8xf32>
}
