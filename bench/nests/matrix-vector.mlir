// y = A * x, with the sum carried by the loop: one pass over the matrix, along its rows.
func.func @matrix_vector(%m: index, %n: index, %A: memref<?x?xf64>, %x: memref<?xf64>, %y: memref<?xf64>) {
  %zero = arith.constant 0.0 : f64
  affine.for %i = 0 to %m {
    %total = affine.for %j = 0 to %n iter_args(%partial = %zero) -> f64 {
      %a = affine.load %A[%i, %j] : memref<?x?xf64>
      %b = affine.load %x[%j] : memref<?xf64>
      %term = arith.mulf %a, %b : f64
      %sum = arith.addf %partial, %term : f64
      affine.yield %sum : f64
    }
    affine.store %total, %y[%i] : memref<?xf64>
  }
  return
}
