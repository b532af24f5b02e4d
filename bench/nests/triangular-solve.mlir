// Solves L * X = B in place, for a lower triangle and many right-hand sides.
#same = affine_map<(i) -> (i)>

func.func @triangular_solve(%n: index, %sides: index, %L: memref<?x?xf64>, %B: memref<?x?xf64>) {
  affine.for %i = 0 to %n {
    affine.for %p = 0 to #same(%i) {
      affine.for %j = 0 to %sides {
        %factor = affine.load %L[%i, %p] : memref<?x?xf64>
        %known = affine.load %B[%p, %j] : memref<?x?xf64>
        %old = affine.load %B[%i, %j] : memref<?x?xf64>
        %term = arith.mulf %factor, %known : f64
        %new = arith.subf %old, %term : f64
        affine.store %new, %B[%i, %j] : memref<?x?xf64>
      }
    }
    affine.for %j = 0 to %sides {
      %pivot = affine.load %L[%i, %i] : memref<?x?xf64>
      %rest = affine.load %B[%i, %j] : memref<?x?xf64>
      %x = arith.divf %rest, %pivot : f64
      affine.store %x, %B[%i, %j] : memref<?x?xf64>
    }
  }
  return
}
