// Cholesky's factor of the lower triangle, in place. Each finished column updates all that is to its right.
#after = affine_map<(k) -> (k + 1)>

func.func @cholesky_right_looking(%n: index, %A: memref<?x?xf64>) {
  affine.for %k = 0 to %n {
    %square = affine.load %A[%k, %k] : memref<?x?xf64>
    %root = math.sqrt %square : f64
    affine.store %root, %A[%k, %k] : memref<?x?xf64>
    affine.for %i = #after(%k) to %n {
      %pivot = affine.load %A[%k, %k] : memref<?x?xf64>
      %below = affine.load %A[%i, %k] : memref<?x?xf64>
      %factor = arith.divf %below, %pivot : f64
      affine.store %factor, %A[%i, %k] : memref<?x?xf64>
    }
    affine.for %i = #after(%k) to %n {
      affine.for %j = #after(%k) to #after(%i) {
        %left = affine.load %A[%i, %k] : memref<?x?xf64>
        %right = affine.load %A[%j, %k] : memref<?x?xf64>
        %old = affine.load %A[%i, %j] : memref<?x?xf64>
        %term = arith.mulf %left, %right : f64
        %new = arith.subf %old, %term : f64
        affine.store %new, %A[%i, %j] : memref<?x?xf64>
      }
    }
  }
  return
}
