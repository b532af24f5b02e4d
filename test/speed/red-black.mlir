// Gauss-Seidel steps, a colour at a time.
!Grid = memref<?x?xf64>

func.func @red_black(%steps: index, %n: index, %A: !Grid) {
  %quarter = arith.constant 0.25 : f64
  affine.for %t = 0 to %steps {
    affine.for %colour = 0 to 2 {
      affine.for %i = 1 to %n {
        affine.for %j = affine_map<(i, c) -> (1 + (i + c) mod 2)>(%i, %colour) to %n step 2 {
          %up = affine.load %A[%i - 1, %j] : !Grid
          %down = affine.load %A[%i + 1, %j] : !Grid
          %left = affine.load %A[%i, %j - 1] : !Grid
          %right = affine.load %A[%i, %j + 1] : !Grid
          %column = arith.addf %up, %down : f64
          %row = arith.addf %left, %right : f64
          %sum = arith.addf %column, %row : f64
          %mean = arith.mulf %sum, %quarter : f64
          affine.store %mean, %A[%i, %j] : !Grid
        }
      }
    }
  }
  return
}
