// Sixteen sweeps of Laplace's equation between two grids: a time loop around launches.
#last = affine_map<()[size] -> (size - 1)>

func.func @stencil(%m: index, %n: index, %A: memref<?x?xf64>, %B: memref<?x?xf64>) {
  %quarter = arith.constant 0.25 : f64
  affine.for %t = 0 to 8 {
    affine.for %i = 1 to #last()[%m] {
      affine.for %j = 1 to #last()[%n] {
        %north = affine.load %A[%i - 1, %j] : memref<?x?xf64>
        %south = affine.load %A[%i + 1, %j] : memref<?x?xf64>
        %west = affine.load %A[%i, %j - 1] : memref<?x?xf64>
        %east = affine.load %A[%i, %j + 1] : memref<?x?xf64>
        %column = arith.addf %north, %south : f64
        %row = arith.addf %west, %east : f64
        %sum = arith.addf %column, %row : f64
        %mean = arith.mulf %sum, %quarter : f64
        affine.store %mean, %B[%i, %j] : memref<?x?xf64>
      }
    }
    affine.for %i = 1 to #last()[%m] {
      affine.for %j = 1 to #last()[%n] {
        %north = affine.load %B[%i - 1, %j] : memref<?x?xf64>
        %south = affine.load %B[%i + 1, %j] : memref<?x?xf64>
        %west = affine.load %B[%i, %j - 1] : memref<?x?xf64>
        %east = affine.load %B[%i, %j + 1] : memref<?x?xf64>
        %column = arith.addf %north, %south : f64
        %row = arith.addf %west, %east : f64
        %sum = arith.addf %column, %row : f64
        %mean = arith.mulf %sum, %quarter : f64
        affine.store %mean, %A[%i, %j] : memref<?x?xf64>
      }
    }
  }
  return
}
