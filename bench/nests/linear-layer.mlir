// A linear layer as exporters write it: the weights are transposed, then broadcast over the batch.
func.func @linear_layer(%batch: index, %tokens: index, %features: index,
                        %X: memref<?x?x?xf32>, %W: memref<?x?xf32>, %Y: memref<?x?x?xf32>) {
  %zero = arith.constant 0.0 : f32
  %transposed = memref.alloc(%features, %features) : memref<?x?xf32>
  %repeated = memref.alloc(%batch, %features, %features) : memref<?x?x?xf32>
  affine.for %p = 0 to %features {
    affine.for %j = 0 to %features {
      %w = affine.load %W[%j, %p] : memref<?x?xf32>
      affine.store %w, %transposed[%p, %j] : memref<?x?xf32>
    }
  }
  affine.for %b = 0 to %batch {
    affine.for %p = 0 to %features {
      affine.for %j = 0 to %features {
        %w = affine.load %transposed[%p, %j] : memref<?x?xf32>
        affine.store %w, %repeated[%b, %p, %j] : memref<?x?x?xf32>
      }
    }
  }
  affine.for %b = 0 to %batch {
    affine.for %i = 0 to %tokens {
      affine.for %j = 0 to %features {
        affine.store %zero, %Y[%b, %i, %j] : memref<?x?x?xf32>
        affine.for %p = 0 to %features {
          %x = affine.load %X[%b, %i, %p] : memref<?x?x?xf32>
          %w = affine.load %repeated[%b, %p, %j] : memref<?x?x?xf32>
          %y = affine.load %Y[%b, %i, %j] : memref<?x?x?xf32>
          %term = arith.mulf %x, %w : f32
          %sum = arith.addf %y, %term : f32
          affine.store %sum, %Y[%b, %i, %j] : memref<?x?x?xf32>
        }
      }
    }
  }
  memref.dealloc %transposed : memref<?x?xf32>
  memref.dealloc %repeated : memref<?x?x?xf32>
  return
}
