// Jacobi steps between the two planes of one array.
!Planes = memref<2x?x?xf64>

func.func @ring(%steps: index, %n: index, %A: !Planes) {
  %quarter = arith.constant 0.25 : f64
  affine.for %t = 0 to %steps {
    affine.for %i = 1 to %n {
      affine.for %j = 1 to %n {
        %up = affine.load %A[%t mod 2, %i - 1, %j] : !Planes
        %down = affine.load %A[%t mod 2, %i + 1, %j] : !Planes
        %left = affine.load %A[%t mod 2, %i, %j - 1] : !Planes
        %right = affine.load %A[%t mod 2, %i, %j + 1] : !Planes
        %column = arith.addf %up, %down : f64
        %row = arith.addf %left, %right : f64
        %sum = arith.addf %column, %row : f64
        %mean = arith.mulf %sum, %quarter : f64
        affine.store %mean, %A[(%t + 1) mod 2, %i, %j] : !Planes
      }
    }
  }
  return
}
