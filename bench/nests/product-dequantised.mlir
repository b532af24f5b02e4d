// C += A * B, where B is made of bytes and a scale for each column. With so few rows, reading B is most of the work.
func.func @product_dequantised(%n: index, %k: index, %A: memref<64x?xf16>,
                               %bytes: memref<?x?xi8>, %scales: memref<?xf16>, %C: memref<64x?xf32>) {
  %B = memref.alloc(%k, %n) : memref<?x?xf16>
  affine.for %p = 0 to %k {
    affine.for %j = 0 to %n {
      %byte = affine.load %bytes[%p, %j] : memref<?x?xi8>
      %scale = affine.load %scales[%j] : memref<?xf16>
      %whole = arith.sitofp %byte : i8 to f16
      %b = arith.mulf %whole, %scale : f16
      affine.store %b, %B[%p, %j] : memref<?x?xf16>
    }
  }
  affine.for %i = 0 to 64 {
    affine.for %p = 0 to %k {
      affine.for %j = 0 to %n {
        %a = affine.load %A[%i, %p] : memref<64x?xf16>
        %b = affine.load %B[%p, %j] : memref<?x?xf16>
        %c = affine.load %C[%i, %j] : memref<64x?xf32>
        %wide_a = arith.extf %a : f16 to f32
        %wide_b = arith.extf %b : f16 to f32
        %term = arith.mulf %wide_a, %wide_b : f32
        %sum = arith.addf %c, %term : f32
        affine.store %sum, %C[%i, %j] : memref<64x?xf32>
      }
    }
  }
  memref.dealloc %B : memref<?x?xf16>
  return
}
