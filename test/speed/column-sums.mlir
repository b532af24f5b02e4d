// The sum of each column.
func.func @column_sums(%columns: index, %rows: index, %A: memref<?x?xf32>, %sums: memref<?xf32>) {
  affine.for %j = 0 to %columns {
    affine.for %i = 0 to %rows {
      %term = affine.load %A[%i, %j] : memref<?x?xf32>
      %old = affine.load %sums[%j] : memref<?xf32>
      %new = arith.addf %old, %term : f32
      affine.store %new, %sums[%j] : memref<?xf32>
    }
  }
  return
}
