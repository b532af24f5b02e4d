// Jacobi steps whose two buffers swap, and then a write to whichever has the result.
!Grid = memref<?x?xf64>

func.func @swapped(%steps: index, %n: index, %A: !Grid, %B: !Grid) {
  %quarter = arith.constant 0.25 : f64
  %last:2 = affine.for %t = 0 to %steps iter_args(%old = %A, %new = %B) -> (!Grid, !Grid) {
    affine.for %i = 1 to %n {
      affine.for %j = 1 to %n {
        %up = affine.load %old[%i - 1, %j] : !Grid
        %down = affine.load %old[%i + 1, %j] : !Grid
        %left = affine.load %old[%i, %j - 1] : !Grid
        %right = affine.load %old[%i, %j + 1] : !Grid
        %column = arith.addf %up, %down : f64
        %row = arith.addf %left, %right : f64
        %sum = arith.addf %column, %row : f64
        %mean = arith.mulf %sum, %quarter : f64
        affine.store %mean, %new[%i, %j] : !Grid
      }
    }
    affine.yield %new, %old : !Grid, !Grid
  }
  affine.store %quarter, %last#0[1, 1] : !Grid
  return
}
