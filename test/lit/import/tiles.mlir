// RUN: polyacc-opt %s --split-input-file --polyacc-raise --polyacc-import --verify-diagnostics | FileCheck %s
// RUN: polyacc verify %s --device emulator --entry strips --arg 0=37
// RUN: polyacc verify %s --device emulator --entry from_zero --arg 0=37
// RUN: polyacc verify %s --device emulator --entry reordering

// Tile loops are dropped, with the scalar of each point. The statement still knows its tile.
// CHECK-LABEL: func @strips
// CHECK: polyacc.stmt "S0" "[p0] -> { S0[i0, i1] : i0 < p0 and 0 <= i1 < 8 and 0 <= i0 }"
// CHECK: polyacc.stmt "S1" "[p0] -> { S1[i0, i1, i2] :
// CHECK: polyacc.stmt "S2" "[p0] -> { S2[i0, i1] :
// CHECK:   arith.floordivsi
func.func @strips(%n: index, %A: memref<40x8xindex>, %B: memref<40x8xindex>) {
  affine.for %tile = 0 to %n step 16 {
    affine.for %i = affine_map<(t) -> (t)>(%tile) to min affine_map<(t)[n] -> (t + 16, n)>(%tile)[%n] {
      affine.for %j = 0 to 8 {
        %sum = affine.for %k = 0 to 8 iter_args(%partial = %j) -> index {
          %a = affine.load %A[%i, %k] : memref<40x8xindex>
          %next = arith.addi %partial, %a : index
          affine.yield %next : index
        }
        %marked = arith.addi %sum, %tile : index
        affine.store %marked, %B[%i, %j] : memref<40x8xindex>
      }
    }
  }
  return
}

// -----

// Upstream's tiling of linalg: point loops count from 0 in a view of the tile.
// CHECK-LABEL: func @from_zero
// CHECK: polyacc.stmt "S0" "[p0] -> { S0[i0, i1] :
// CHECK: A0[i0, i1]
!tile = memref<?x?xf32, strided<[40, 1], offset: ?>>
func.func @from_zero(%n: index, %x: f32, %A: memref<40x40xf32>) {
  %c0 = arith.constant 0 : index
  %c8 = arith.constant 8 : index
  %c16 = arith.constant 16 : index
  scf.for %i = %c0 to %n step %c8 {
    scf.for %j = %c0 to %n step %c16 {
      %height = affine.min affine_map<(i)[n] -> (8, n - i)>(%i)[%n]
      %width = affine.min affine_map<(j)[n] -> (16, n - j)>(%j)[%n]
      %tile = memref.subview %A[%i, %j] [%height, %width] [1, 1] : memref<40x40xf32> to !tile
      linalg.fill ins(%x : f32) outs(%tile : !tile)
    }
  }
  return
}

// -----

// Here the tiles change which value is read, so they stay.
// CHECK-LABEL: func @reordering
// CHECK: polyacc.stmt "S0" "{ S0[i0, i1, i2] :
func.func @reordering(%A: memref<9x17xi32>) {
  affine.for %tile = 0 to 16 step 4 {
    affine.for %i = 0 to 8 {
      affine.for %j = affine_map<(t) -> (t)>(%tile) to affine_map<(t) -> (t + 4)>(%tile) {
        %a = affine.load %A[%i, %j + 1] : memref<9x17xi32>
        affine.store %a, %A[%i + 1, %j] : memref<9x17xi32>
      }
    }
  }
  return
}
