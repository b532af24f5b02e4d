// RUN: polyacc-opt %s --split-input-file --polyacc-import --verify-diagnostics | FileCheck %s
// RUN: polyacc verify %s --device emulator --entry rows
// RUN: polyacc verify %s --device emulator --entry reshapes
// RUN: polyacc verify %s --device emulator --entry halves

// A view that is made in a loop gives way to its buffer.
// CHECK-LABEL: func @rows
// CHECK: polyacc.array "A0" %arg0
// CHECK: A0[i0, 2*i1 + 1]
func.func @rows(%A: memref<9x16xindex>) {
  affine.for %i = 0 to 9 {
    %odd = memref.subview %A[%i, 1] [1, 8] [1, 2]
        : memref<9x16xindex> to memref<8xindex, strided<[2], offset: ?>>
    affine.for %j = 0 to 8 {
      affine.store %j, %odd[%j] : memref<8xindex, strided<[2], offset: ?>>
    }
  }
  return
}

// -----

// So do reshapes of a buffer that has other uses. It is dead after the SCoP, views and all.
// CHECK-LABEL: func @reshapes
// CHECK: polyacc.array "A0" %{{.*}} {dead_after} : memref<6x8xindex>
// CHECK: A0[floor((i0)/8), ((i0) mod 8)]
// CHECK: A0[3*i0 + i1, 7]
func.func @reshapes(%B: memref<2x3xindex>) {
  %A = memref.alloc() : memref<6x8xindex>
  %flat = memref.collapse_shape %A [[0, 1]] : memref<6x8xindex> into memref<48xindex>
  %deep = memref.expand_shape %A [[0, 1], [2]] output_shape [2, 3, 8]
      : memref<6x8xindex> into memref<2x3x8xindex>
  affine.for %i = 0 to 48 {
    affine.store %i, %flat[%i] : memref<48xindex>
  }
  affine.parallel (%i, %j) = (0, 0) to (2, 3) {
    %x = affine.load %deep[%i, %j, 7] : memref<2x3x8xindex>
    affine.store %x, %B[%i, %j] : memref<2x3xindex>
  }
  memref.dealloc %A : memref<6x8xindex>
  return
}

// -----

// Views at known places are one array, since their boxes interleave in memory.
// CHECK-LABEL: func @halves
// CHECK: A0[i1, i0]
// CHECK: A0[i0, i1 + 8]
!left = memref<8x8xf32, strided<[16, 1]>>
!turned = memref<8x8xf32, strided<[1, 16]>>
!right = memref<8x8xf32, strided<[16, 1], offset: 8>>
func.func @halves(%A: memref<8x16xf32>) {
  %left = memref.subview %A[0, 0] [8, 8] [1, 1] : memref<8x16xf32> to !left
  %turned = memref.transpose %left (i, j) -> (j, i) : !left to !turned
  %right = memref.subview %A[0, 8] [8, 8] [1, 1] : memref<8x16xf32> to !right
  affine.parallel (%i, %j) = (0, 0) to (8, 8) {
    %x = affine.load %turned[%i, %j] : !turned
    affine.store %x, %right[%i, %j] : !right
  }
  return
}

// -----

// Views that might be anywhere are arrays of their own, which must not overlap when the code runs.
// CHECK-LABEL: func @anywhere
// CHECK:      polyacc.scop context "{ : }"
// CHECK-NEXT: polyacc.array "A0" %subview
// CHECK-NEXT: polyacc.array "A1" %subview_
!part = memref<8xf32, strided<[1], offset: ?>>
func.func @anywhere(%from: index, %to: index, %A: memref<?xf32>) {
  %source = memref.subview %A[%from] [8] [1] : memref<?xf32> to !part
  %target = memref.subview %A[%to] [8] [1] : memref<?xf32> to !part
  affine.for %i = 0 to 8 {
    %x = affine.load %source[%i] : !part
    affine.store %x, %target[%i] : !part
  }
  return
}

// -----

// Neither of two arrays in one buffer is dead: the other may show what is written to it.
// CHECK-LABEL: func @read_through_another
// CHECK:     polyacc.scop
// CHECK-NOT: dead_after
func.func @read_through_another(%at: index, %x: f32, %B: memref<8xf32>) {
  %A = memref.alloc() : memref<16xf32>
  %part = memref.subview %A[%at] [8] [1] : memref<16xf32> to memref<8xf32, strided<[1], offset: ?>>
  affine.for %i = 0 to 16 {
    affine.store %x, %A[%i] : memref<16xf32>
  }
  affine.for %i = 0 to 8 {
    %y = affine.load %part[%i] : memref<8xf32, strided<[1], offset: ?>>
    affine.store %y, %B[%i] : memref<8xf32>
  }
  return
}
