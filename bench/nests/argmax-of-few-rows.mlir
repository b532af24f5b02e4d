// The position of each row's first maximum, called with too few rows to fill a card.
func.func @argmax_of_few_rows(%m: index, %n: index, %X: memref<?x?xf32>, %positions: memref<?xi64>) {
  %lowest = arith.constant 0xFF800000 : f32
  %first = arith.constant 0 : i64
  affine.for %i = 0 to %m {
    %found:2 = affine.for %j = 0 to %n iter_args(%peak = %lowest, %position = %first) -> (f32, i64) {
      %x = affine.load %X[%i, %j] : memref<?x?xf32>
      %here = arith.index_cast %j : index to i64
      %is_higher = arith.cmpf ogt, %x, %peak : f32
      %higher = arith.maximumf %x, %peak : f32
      %chosen = arith.select %is_higher, %here, %position : i64
      affine.yield %higher, %chosen : f32, i64
    }
    affine.store %found#1, %positions[%i] : memref<?xi64>
  }
  return
}
