// LU by rows and columns in turn, with each sum in a scalar of its own.
#same = affine_map<(i) -> (i)>
#after = affine_map<(i) -> (i + 1)>

func.func @doolittle(%n: index, %A: memref<?x?xf64>) {
  %zero = arith.constant 0.0 : f64
  affine.for %i = 0 to %n {
    affine.for %j = #same(%i) to %n {
      %sum = affine.for %k = 0 to #same(%i) iter_args(%partial = %zero) -> f64 {
        %l = affine.load %A[%i, %k] : memref<?x?xf64>
        %u = affine.load %A[%k, %j] : memref<?x?xf64>
        %term = arith.mulf %l, %u : f64
        %next = arith.addf %partial, %term : f64
        affine.yield %next : f64
      }
      %old = affine.load %A[%i, %j] : memref<?x?xf64>
      %new = arith.subf %old, %sum : f64
      affine.store %new, %A[%i, %j] : memref<?x?xf64>
    }
    affine.for %j = #after(%i) to %n {
      %sum = affine.for %k = 0 to #same(%i) iter_args(%partial = %zero) -> f64 {
        %l = affine.load %A[%j, %k] : memref<?x?xf64>
        %u = affine.load %A[%k, %i] : memref<?x?xf64>
        %term = arith.mulf %l, %u : f64
        %next = arith.addf %partial, %term : f64
        affine.yield %next : f64
      }
      %old = affine.load %A[%j, %i] : memref<?x?xf64>
      %pivot = affine.load %A[%i, %i] : memref<?x?xf64>
      %rest = arith.subf %old, %sum : f64
      %new = arith.divf %rest, %pivot : f64
      affine.store %new, %A[%j, %i] : memref<?x?xf64>
    }
  }
  return
}
