// A 5 x 5 filter over an image: small loops of constant length, and overlapping reads.
func.func @convolution(%m: index, %n: index, %image: memref<?x?xf32>, %filter: memref<5x5xf32>,
                       %out: memref<?x?xf32>) {
  %zero = arith.constant 0.0 : f32
  affine.for %i = 0 to %m {
    affine.for %j = 0 to %n {
      affine.store %zero, %out[%i, %j] : memref<?x?xf32>
      affine.for %u = 0 to 5 {
        affine.for %v = 0 to 5 {
          %pixel = affine.load %image[%i + %u, %j + %v] : memref<?x?xf32>
          %weight = affine.load %filter[%u, %v] : memref<5x5xf32>
          %partial = affine.load %out[%i, %j] : memref<?x?xf32>
          %term = arith.mulf %pixel, %weight : f32
          %sum = arith.addf %partial, %term : f32
          affine.store %sum, %out[%i, %j] : memref<?x?xf32>
        }
      }
    }
  }
  return
}
