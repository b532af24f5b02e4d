// RUN: polyacc-opt %s --polyacc-raise --polyacc-import --polyacc-schedule | FileCheck %s
// RUN: polyacc verify %s --device emulator

// Each row counts in a scratch array of its own. Expansion puts the row before the subscript that
// data picks.
// CHECK: polyacc.temporary {{.*}} rank 2 {cells = 1 : i64}
// CHECK: polyacc.write {{.*}} at(%{{.*}}) {indirect = array<i64: 1>, reduction = "add"}
func.func @row_counts(%n: index, %m: index, %A: memref<?x?xi32>, %Odd: memref<?xi32>) {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  affine.for %i = 0 to %n {
    %counts = memref.alloca() : memref<2xi32>
    affine.for %bin = 0 to 2 {
      affine.store %zero, %counts[%bin] : memref<2xi32>
    }
    affine.for %j = 0 to %m {
      %a = affine.load %A[%i, %j] : memref<?x?xi32>
      %parity = arith.andi %a, %one : i32
      %bin = arith.index_cast %parity : i32 to index
      %old = memref.load %counts[%bin] : memref<2xi32>
      %new = arith.addi %old, %one : i32
      memref.store %new, %counts[%bin] : memref<2xi32>
    }
    %odd = affine.load %counts[1] : memref<2xi32>
    affine.store %odd, %Odd[%i] : memref<?xi32>
  }
  return
}
