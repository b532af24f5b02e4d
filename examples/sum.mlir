// The sum of the first n elements: a reduction, which two kernels share.
func.func @sum(%n: index, %A: memref<?xf64>) -> f64 {
  %zero = arith.constant 0.0 : f64
  %total = affine.for %i = 0 to %n iter_args(%partial = %zero) -> f64 {
    %term = affine.load %A[%i] : memref<?xf64>
    %next = arith.addf %partial, %term : f64
    affine.yield %next : f64
  }
  return %total : f64
}
