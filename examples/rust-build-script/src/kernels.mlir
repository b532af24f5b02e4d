// C += A * B, for points of 128 coordinates.
func.func @project(%A: memref<?x128xf32>, %B: memref<128x128xf32>, %C: memref<?x128xf32>) {
  linalg.matmul ins(%A, %B : memref<?x128xf32>, memref<128x128xf32>) outs(%C : memref<?x128xf32>)
  return
}

// The sum of the elements, and their number.
func.func @total(%x: memref<?xf32>) -> (f32, index) {
  %first = arith.constant 0 : index
  %n = memref.dim %x, %first : memref<?xf32>
  %zero = arith.constant 0.0 : f32
  %total = affine.for %i = 0 to %n iter_args(%partial = %zero) -> f32 {
    %term = affine.load %x[%i] : memref<?xf32>
    %next = arith.addf %partial, %term : f32
    affine.yield %next : f32
  }
  return %total, %n : f32, index
}
