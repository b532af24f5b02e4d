// Sums of 2²⁰ doubles that have too few results to fill a card.

func.func @channels(%n: index, %A: memref<?x32x32x32xf64>, %sums: memref<32xf64>) {
  affine.for %b = 0 to %n {
    affine.for %c = 0 to 32 {
      affine.for %h = 0 to 32 {
        affine.for %w = 0 to 32 {
          %a = affine.load %A[%b, %c, %h, %w] : memref<?x32x32x32xf64>
          %old = affine.load %sums[%c] : memref<32xf64>
          %new = arith.addf %old, %a : f64
          affine.store %new, %sums[%c] : memref<32xf64>
        }
      }
    }
  }
  return
}

func.func @middle(%n: index, %A: memref<32x1024x32xf64>, %sums: memref<32x32xf64>) {
  %zero = arith.constant 0.0 : f64
  affine.for %i = 0 to 32 {
    affine.for %j = 0 to 32 {
      %sum = affine.for %k = 0 to 1024 iter_args(%old = %zero) -> f64 {
        %a = affine.load %A[%i, %k, %j] : memref<32x1024x32xf64>
        %new = arith.addf %old, %a : f64
        affine.yield %new : f64
      }
      affine.store %sum, %sums[%i, %j] : memref<32x32xf64>
    }
  }
  return
}

func.func @flat_columns(%n: index, %A: memref<1048576xf64>, %sums: memref<1024xf64>) {
  affine.for %j = 0 to 1024 {
    affine.for %i = 0 to 1024 {
      %a = affine.load %A[%i * 1024 + %j] : memref<1048576xf64>
      %old = affine.load %sums[%j] : memref<1024xf64>
      %new = arith.addf %old, %a : f64
      affine.store %new, %sums[%j] : memref<1024xf64>
    }
  }
  return
}
