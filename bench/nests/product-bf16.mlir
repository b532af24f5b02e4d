// C += A * B, with bf16 operands that are extended to the f32 of the accumulator.
func.func @product_bf16(%m: index, %n: index, %k: index,
                        %A: memref<?x?xbf16>, %B: memref<?x?xbf16>, %C: memref<?x?xf32>) {
  affine.for %i = 0 to %m {
    affine.for %p = 0 to %k {
      affine.for %j = 0 to %n {
        %a = affine.load %A[%i, %p] : memref<?x?xbf16>
        %b = affine.load %B[%p, %j] : memref<?x?xbf16>
        %c = affine.load %C[%i, %j] : memref<?x?xf32>
        %wide_a = arith.extf %a : bf16 to f32
        %wide_b = arith.extf %b : bf16 to f32
        %term = arith.mulf %wide_a, %wide_b : f32
        %sum = arith.addf %c, %term : f32
        affine.store %sum, %C[%i, %j] : memref<?x?xf32>
      }
    }
  }
  return
}
