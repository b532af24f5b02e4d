// An index of 3 to 5 leaves the first row of %A, but not %A.
func.func @gather(%A: memref<2x3xf32>, %I: memref<6xi32>, %B: memref<6xf32>) {
  %first = arith.constant 0 : index
  affine.for %i = 0 to 6 {
    %number = affine.load %I[%i] : memref<6xi32>
    %column = arith.index_cast %number : i32 to index
    %a = memref.load %A[%first, %column] : memref<2x3xf32>
    affine.store %a, %B[%i] : memref<6xf32>
  }
  return
}

func.func @scatter(%A: memref<2x3xf32>, %I: memref<6xi32>, %B: memref<6xf32>) {
  %first = arith.constant 0 : index
  affine.for %i = 0 to 6 {
    %number = affine.load %I[%i] : memref<6xi32>
    %column = arith.index_cast %number : i32 to index
    %b = affine.load %B[%i] : memref<6xf32>
    %a = memref.load %A[%first, %column] : memref<2x3xf32>
    %sum = arith.addf %a, %b : f32
    memref.store %sum, %A[%first, %column] : memref<2x3xf32>
  }
  return
}
