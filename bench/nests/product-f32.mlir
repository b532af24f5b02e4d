// C += A * B, the textbook way: bound by arithmetic.
func.func @product_f32(%m: index, %n: index, %k: index,
                       %A: memref<?x?xf32>, %B: memref<?x?xf32>, %C: memref<?x?xf32>) {
  affine.for %i = 0 to %m {
    affine.for %p = 0 to %k {
      affine.for %j = 0 to %n {
        %a = affine.load %A[%i, %p] : memref<?x?xf32>
        %b = affine.load %B[%p, %j] : memref<?x?xf32>
        %c = affine.load %C[%i, %j] : memref<?x?xf32>
        %term = arith.mulf %a, %b : f32
        %sum = arith.addf %c, %term : f32
        affine.store %sum, %C[%i, %j] : memref<?x?xf32>
      }
    }
  }
  return
}
