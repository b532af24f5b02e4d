// C = A * transpose(B) for bytes, summed in i32. Both operands run along the sum, as quantised models keep them.
func.func @product_i8(%m: index, %n: index, %k: index,
                      %A: memref<?x?xi8>, %B: memref<?x?xi8>, %C: memref<?x?xi32>) {
  %zero = arith.constant 0 : i32
  affine.for %i = 0 to %m {
    affine.for %j = 0 to %n {
      affine.store %zero, %C[%i, %j] : memref<?x?xi32>
      affine.for %p = 0 to %k {
        %a = affine.load %A[%i, %p] : memref<?x?xi8>
        %b = affine.load %B[%j, %p] : memref<?x?xi8>
        %c = affine.load %C[%i, %j] : memref<?x?xi32>
        %wide_a = arith.extsi %a : i8 to i32
        %wide_b = arith.extsi %b : i8 to i32
        %term = arith.muli %wide_a, %wide_b : i32
        %sum = arith.addi %c, %term : i32
        affine.store %sum, %C[%i, %j] : memref<?x?xi32>
      }
    }
  }
  return
}
