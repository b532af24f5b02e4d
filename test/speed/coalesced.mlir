// Products of 2 * 512³ flops whose loops do not count as a matrix product's do.
#after = affine_map<()[size] -> (size + 1)>

func.func @from_one(%n: index, %A: memref<?x?xf64>, %B: memref<?x?xf64>, %C: memref<?x?xf64>) {
  affine.for %i = 1 to #after()[%n] {
    affine.for %k = 1 to #after()[%n] {
      affine.for %j = 1 to #after()[%n] {
        %a = affine.load %A[%i - 1, %k - 1] : memref<?x?xf64>
        %b = affine.load %B[%k - 1, %j - 1] : memref<?x?xf64>
        %c = affine.load %C[%i - 1, %j - 1] : memref<?x?xf64>
        %term = arith.mulf %a, %b : f64
        %sum = arith.addf %c, %term : f64
        affine.store %sum, %C[%i - 1, %j - 1] : memref<?x?xf64>
      }
    }
  }
  return
}

func.func @by_twos(%n: index, %A: memref<?x?xf64>, %B: memref<?x?xf64>, %C: memref<?x?xf64>) {
  affine.for %i = 0 to %n {
    affine.for %j = 0 to %n {
      affine.for %k = 0 to affine_map<()[size] -> (2 * size)>()[%n] step 2 {
        %a = affine.load %A[%i, %k floordiv 2] : memref<?x?xf64>
        %b = affine.load %B[%k floordiv 2, %j] : memref<?x?xf64>
        %c = affine.load %C[%i, %j] : memref<?x?xf64>
        %term = arith.mulf %a, %b : f64
        %sum = arith.addf %c, %term : f64
        affine.store %sum, %C[%i, %j] : memref<?x?xf64>
      }
    }
  }
  return
}

func.func @of_higher_rank(%n: index, %A: memref<16x32x64x8xf64>, %B: memref<64x8x32x16xf64>,
                          %C: memref<16x32x32x16xf64>) {
  affine.for %h = 0 to 16 {
    affine.for %i = 0 to 32 {
      affine.for %j = 0 to 32 {
        affine.for %m = 0 to 16 {
          affine.for %k = 0 to 64 {
            affine.for %l = 0 to 8 {
              %a = affine.load %A[%h, %i, %k, %l] : memref<16x32x64x8xf64>
              %b = affine.load %B[%k, %l, %j, %m] : memref<64x8x32x16xf64>
              %c = affine.load %C[%h, %i, %j, %m] : memref<16x32x32x16xf64>
              %term = arith.mulf %a, %b : f64
              %sum = arith.addf %c, %term : f64
              affine.store %sum, %C[%h, %i, %j, %m] : memref<16x32x32x16xf64>
            }
          }
        }
      }
    }
  }
  return
}
