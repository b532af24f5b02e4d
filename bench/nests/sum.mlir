// The sum of a long vector: one pass, and a single result.
func.func @sum(%n: index, %x: memref<?xf64>, %out: memref<f64>) {
  %zero = arith.constant 0.0 : f64
  %total = affine.for %i = 0 to %n iter_args(%partial = %zero) -> f64 {
    %term = affine.load %x[%i] : memref<?xf64>
    %sum = arith.addf %partial, %term : f64
    affine.yield %sum : f64
  }
  affine.store %total, %out[] : memref<f64>
  return
}
