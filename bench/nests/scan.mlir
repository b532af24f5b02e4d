// Inclusive prefix sums.
func.func @scan(%n: index, %x: memref<?xf64>, %y: memref<?xf64>) {
  %zero = arith.constant 0.0 : f64
  %total = affine.for %i = 0 to %n iter_args(%sum = %zero) -> f64 {
    %term = affine.load %x[%i] : memref<?xf64>
    %next = arith.addf %sum, %term : f64
    affine.store %next, %y[%i] : memref<?xf64>
    affine.yield %next : f64
  }
  return
}
