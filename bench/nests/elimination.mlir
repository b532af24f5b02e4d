// Gaussian elimination without pivoting, in place: a solver on a shrinking triangle.
#after = affine_map<(k) -> (k + 1)>

func.func @elimination(%n: index, %A: memref<?x?xf64>) {
  affine.for %k = 0 to %n {
    affine.for %i = #after(%k) to %n {
      %pivot = affine.load %A[%k, %k] : memref<?x?xf64>
      %below = affine.load %A[%i, %k] : memref<?x?xf64>
      %factor = arith.divf %below, %pivot : f64
      affine.store %factor, %A[%i, %k] : memref<?x?xf64>
    }
    affine.for %i = #after(%k) to %n {
      affine.for %j = #after(%k) to %n {
        %factor = affine.load %A[%i, %k] : memref<?x?xf64>
        %above = affine.load %A[%k, %j] : memref<?x?xf64>
        %old = affine.load %A[%i, %j] : memref<?x?xf64>
        %term = arith.mulf %factor, %above : f64
        %new = arith.subf %old, %term : f64
        affine.store %new, %A[%i, %j] : memref<?x?xf64>
      }
    }
  }
  return
}
