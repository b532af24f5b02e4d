// Functions that return arrays, or whose host code touches a few elements.
func.func @layer(%x: tensor<6x7xf32>) -> tensor<6x5xf32> {
  %weights = arith.constant dense<[[1.0, 0.0, 2.0, 0.0, 1.0], [0.0, 1.0, 0.0, 3.0, 1.0], [1.0, 1.0, 0.0, 0.0, 2.0],
      [2.0, 0.0, 1.0, 1.0, 0.0], [0.0, 2.0, 1.0, 0.0, 1.0], [1.0, 0.0, 0.0, 2.0, 1.0], [3.0, 1.0, 1.0, 0.0, 0.0]]> : tensor<7x5xf32>
  %zero = arith.constant 0.0 : f32
  %empty = tensor.empty() : tensor<6x5xf32>
  %zeros = linalg.fill ins(%zero : f32) outs(%empty : tensor<6x5xf32>) -> tensor<6x5xf32>
  %y = linalg.matmul ins(%x, %weights : tensor<6x7xf32>, tensor<7x5xf32>) outs(%zeros : tensor<6x5xf32>) -> tensor<6x5xf32>
  return %y : tensor<6x5xf32>
}

// Returns twice the vector, its first element, and the vector itself.
func.func @doubled(%x: memref<?xf32>) -> (memref<?xf32>, f32, memref<?xf32>) {
  %c0 = arith.constant 0 : index
  %n = memref.dim %x, %c0 : memref<?xf32>
  %y = memref.alloc(%n) : memref<?xf32>
  linalg.add ins(%x, %x : memref<?xf32>, memref<?xf32>) outs(%y : memref<?xf32>)
  %first = memref.load %x[%c0] : memref<?xf32>
  return %y, %first, %x : memref<?xf32>, f32, memref<?xf32>
}

func.func private @note(f32)

// The host writes one element of the result, so that comes by way of the host's buffer.
func.func @marked(%n: index, %x: memref<?xf32>) -> memref<?xf32> {
  %c1 = arith.constant 1 : index
  %y = memref.alloc(%n) : memref<?xf32>
  affine.for %i = 0 to %n {
    %v = affine.load %x[%i] : memref<?xf32>
    affine.store %v, %y[%i] : memref<?xf32>
  }
  %seen = memref.load %y[%c1] : memref<?xf32>
  func.call @note(%seen) : (f32) -> ()
  %minus = arith.negf %seen : f32
  memref.store %minus, %x[%c1] : memref<?xf32>
  affine.for %i = 0 to %n {
    %v = affine.load %x[%i] : memref<?xf32>
    %w = affine.load %y[%i] : memref<?xf32>
    %sum = arith.addf %v, %w : f32
    affine.store %sum, %y[%i] : memref<?xf32>
  }
  return %y : memref<?xf32>
}
