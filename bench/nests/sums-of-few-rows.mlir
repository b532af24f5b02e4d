// The sum of each row, called with too few rows to fill a card.
func.func @sums_of_few_rows(%m: index, %n: index, %X: memref<?x?xf64>, %sums: memref<?xf64>) {
  %zero = arith.constant 0.0 : f64
  affine.for %i = 0 to %m {
    %total = affine.for %j = 0 to %n iter_args(%partial = %zero) -> f64 {
      %x = affine.load %X[%i, %j] : memref<?x?xf64>
      %sum = arith.addf %partial, %x : f64
      affine.yield %sum : f64
    }
    affine.store %total, %sums[%i] : memref<?xf64>
  }
  return
}
