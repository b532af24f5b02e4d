// B[i] = T[I[i]], an embedding. Kernels check each I[i], and the assertion on it.
func.func @row_gather(%m: index, %n: index, %T: memref<?x?xf32>, %I: memref<?xi32>, %B: memref<?x?xf32>) {
  affine.for %i = 0 to %m {
    affine.for %j = 0 to %n {
      %number = affine.load %I[%i] : memref<?xi32>
      %zero = arith.constant 0 : i32
      %is_valid = arith.cmpi sge, %number, %zero : i32
      cf.assert %is_valid, "an index is negative"
      %row = arith.index_cast %number : i32 to index
      %t = memref.load %T[%row, %j] : memref<?x?xf32>
      affine.store %t, %B[%i, %j] : memref<?x?xf32>
    }
  }
  return
}
