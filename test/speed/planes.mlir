// Eight sweeps between the two planes of one array.
#last = affine_map<()[size] -> (size - 1)>

func.func @planes(%n: index, %A: memref<2x?x?xf64>) {
  %quarter = arith.constant 0.25 : f64
  affine.for %t = 0 to 8 {
    affine.for %i = 1 to #last()[%n] {
      affine.for %j = 1 to #last()[%n] {
        %north = affine.load %A[%t mod 2, %i - 1, %j] : memref<2x?x?xf64>
        %south = affine.load %A[%t mod 2, %i + 1, %j] : memref<2x?x?xf64>
        %west = affine.load %A[%t mod 2, %i, %j - 1] : memref<2x?x?xf64>
        %east = affine.load %A[%t mod 2, %i, %j + 1] : memref<2x?x?xf64>
        %column = arith.addf %north, %south : f64
        %row = arith.addf %west, %east : f64
        %sum = arith.addf %column, %row : f64
        %mean = arith.mulf %sum, %quarter : f64
        affine.store %mean, %A[(%t + 1) mod 2, %i, %j] : memref<2x?x?xf64>
      }
    }
  }
  return
}
