// B[i] = T[I[i]], an embedding. Kernels check each I[i].
func.func @row_gather(%m: index, %n: index, %T: memref<?x?xf32>, %I: memref<?xi32>, %B: memref<?x?xf32>) {
  affine.for %i = 0 to %m {
    affine.for %j = 0 to %n {
      %number = affine.load %I[%i] : memref<?xi32>
      %row = arith.index_cast %number : i32 to index
      %t = memref.load %T[%row, %j] : memref<?x?xf32>
      affine.store %t, %B[%i, %j] : memref<?x?xf32>
    }
  }
  return
}
