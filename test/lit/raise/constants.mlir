// RUN: polyacc-opt %s --split-input-file --polyacc-raise | FileCheck %s

// A transpose and a cast of weights leave one global.
// CHECK-NOT:   @weights
// CHECK:       memref.global "private" constant @[[DONE:.*]] : memref<3x2xbf16> = dense<{{\[}}[1.000000e+00, 4.000000e+00], [2.000000e+00, 5.000000e+00], [3.000000e+00, 2.580000e+02]]>
// CHECK-LABEL: func @chain
// CHECK-NOT:   memref.alloc
// CHECK:       memref.get_global @[[DONE]]
// CHECK-NOT:   memref.dealloc
memref.global "private" constant @weights : memref<2x3xf32> = dense<[[1.0, 2.0, 3.0], [4.0, 5.0, 257.5]]>
func.func @chain(%out: memref<3x2xbf16>) {
  %weights = memref.get_global @weights : memref<2x3xf32>
  %turned = memref.alloc() : memref<3x2xf32>
  linalg.transpose ins(%weights : memref<2x3xf32>) outs(%turned : memref<3x2xf32>) permutation = [1, 0]
  %narrow = memref.alloc() : memref<3x2xbf16>
  linalg.copy ins(%turned : memref<3x2xf32>) outs(%narrow : memref<3x2xbf16>)
  memref.copy %narrow, %out : memref<3x2xbf16> to memref<3x2xbf16>
  memref.dealloc %turned : memref<3x2xf32>
  memref.dealloc %narrow : memref<3x2xbf16>
  return
}

// -----

// A buffer that is written again, a global that may change, and a result that is larger all stay.
// CHECK-LABEL: func @kept
// CHECK-COUNT-3: memref.alloc
memref.global "private" constant @fixed : memref<2xi8> = dense<[1, 2]>
memref.global @variable : memref<2xi8> = dense<[1, 2]>
func.func @kept(%x: i8, %i: index) -> (i8, i8, i32) {
  %fixed = memref.get_global @fixed : memref<2xi8>
  %variable = memref.get_global @variable : memref<2xi8>
  %a = memref.alloc() : memref<2xi8>
  %b = memref.alloc() : memref<2xi8>
  %c = memref.alloc() : memref<2xi32>
  memref.copy %fixed, %a : memref<2xi8> to memref<2xi8>
  affine.store %x, %a[0] : memref<2xi8>
  memref.copy %variable, %b : memref<2xi8> to memref<2xi8>
  linalg.copy ins(%fixed : memref<2xi8>) outs(%c : memref<2xi32>)
  %first = memref.load %a[%i] : memref<2xi8>
  %second = memref.load %b[%i] : memref<2xi8>
  %third = memref.load %c[%i] : memref<2xi32>
  return %first, %second, %third : i8, i8, i32
}

// -----

// CHECK: memref<2x2xi32> = dense<{{\[}}[1, 3], [2, 4]]>
memref.global "private" constant @table : memref<2x2xi32> = dense_resource<blob>
func.func @resource(%out: memref<2x2xi32>) {
  %table = memref.get_global @table : memref<2x2xi32>
  %turned = memref.alloc() : memref<2x2xi32>
  linalg.transpose ins(%table : memref<2x2xi32>) outs(%turned : memref<2x2xi32>) permutation = [1, 0]
  memref.copy %turned, %out : memref<2x2xi32> to memref<2x2xi32>
  return
}
{-# dialect_resources: { builtin: { blob: "0x0400000001000000020000000300000004000000" } } #-}
