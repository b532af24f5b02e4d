// Products of 2 * 512³ flops that are unrolled in the source.
!matrix = memref<512x512xf64>

func.func @stored(%n: index, %A: memref<?x?xf64>, %B: memref<?x?xf64>, %C: memref<?x?xf64>) {
  affine.for %i = 0 to %n {
    affine.for %j = 0 to %n {
      affine.for %k = 0 to %n step 2 {
        %a = affine.load %A[%i, %k] : memref<?x?xf64>
        %b = affine.load %B[%k, %j] : memref<?x?xf64>
        %c = affine.load %C[%i, %j] : memref<?x?xf64>
        %term = arith.mulf %a, %b : f64
        %sum = arith.addf %c, %term : f64
        affine.store %sum, %C[%i, %j] : memref<?x?xf64>
        %next_a = affine.load %A[%i, %k + 1] : memref<?x?xf64>
        %next_b = affine.load %B[%k + 1, %j] : memref<?x?xf64>
        %next_c = affine.load %C[%i, %j] : memref<?x?xf64>
        %next_term = arith.mulf %next_a, %next_b : f64
        %next_sum = arith.addf %next_c, %next_term : f64
        affine.store %next_sum, %C[%i, %j] : memref<?x?xf64>
      }
    }
  }
  return
}

func.func @carried(%n: index, %A: !matrix, %B: !matrix, %C: !matrix) {
  %zero = arith.constant 0.0 : f64
  affine.for %i = 0 to %n {
    affine.for %j = 0 to %n {
      %sum = affine.for %k = 0 to affine_map<()[n] -> (n - 1)>()[%n] step 2 iter_args(%c = %zero) -> f64 {
        %a0 = affine.load %A[%i, %k] : !matrix
        %b0 = affine.load %B[%k, %j] : !matrix
        %half = math.fma %a0, %b0, %c : f64
        %a1 = affine.load %A[%i, %k + 1] : !matrix
        %b1 = affine.load %B[%k + 1, %j] : !matrix
        %whole = math.fma %a1, %b1, %half : f64
        affine.yield %whole : f64
      }
      affine.store %sum, %C[%i, %j] : !matrix
    }
  }
  return
}

func.func @summed(%n: index, %A: !matrix, %B: !matrix, %C: !matrix) {
  affine.for %i = 0 to 512 {
    affine.for %k = 0 to 256 {
      %a0 = affine.load %A[%i, 2 * %k] : !matrix
      %a1 = affine.load %A[%i, 2 * %k + 1] : !matrix
      affine.for %j = 0 to 512 {
        %b0 = affine.load %B[2 * %k, %j] : !matrix
        %b1 = affine.load %B[2 * %k + 1, %j] : !matrix
        %term0 = arith.mulf %a0, %b0 : f64
        %term1 = arith.mulf %a1, %b1 : f64
        %terms = arith.addf %term0, %term1 : f64
        %c = affine.load %C[%i, %j] : !matrix
        %sum = arith.addf %c, %terms : f64
        affine.store %sum, %C[%i, %j] : !matrix
      }
    }
  }
  return
}

func.func @jammed(%n: index, %A: !matrix, %B: !matrix, %C: !matrix) {
  affine.for %i = 0 to 512 step 2 {
    affine.for %j = 0 to 512 step 2 {
      affine.for %k = 0 to 512 {
        %a0 = affine.load %A[%i, %k] : !matrix
        %a1 = affine.load %A[%i + 1, %k] : !matrix
        %b0 = affine.load %B[%k, %j] : !matrix
        %b1 = affine.load %B[%k, %j + 1] : !matrix
        %c00 = affine.load %C[%i, %j] : !matrix
        %sum00 = math.fma %a0, %b0, %c00 : f64
        affine.store %sum00, %C[%i, %j] : !matrix
        %c01 = affine.load %C[%i, %j + 1] : !matrix
        %sum01 = math.fma %a0, %b1, %c01 : f64
        affine.store %sum01, %C[%i, %j + 1] : !matrix
        %c10 = affine.load %C[%i + 1, %j] : !matrix
        %sum10 = math.fma %a1, %b0, %c10 : f64
        affine.store %sum10, %C[%i + 1, %j] : !matrix
        %c11 = affine.load %C[%i + 1, %j + 1] : !matrix
        %sum11 = math.fma %a1, %b1, %c11 : f64
        affine.store %sum11, %C[%i + 1, %j + 1] : !matrix
      }
    }
  }
  return
}

#even = affine_map<()[n] -> (n floordiv 2 * 2)>

func.func @with_remainder(%n: index, %A: !matrix, %B: !matrix, %C: !matrix) {
  affine.for %i = 0 to %n {
    affine.for %j = 0 to %n {
      affine.for %k = 0 to #even()[%n] step 2 {
        %a0 = affine.load %A[%i, %k] : !matrix
        %b0 = affine.load %B[%k, %j] : !matrix
        %c0 = affine.load %C[%i, %j] : !matrix
        %sum0 = math.fma %a0, %b0, %c0 : f64
        affine.store %sum0, %C[%i, %j] : !matrix
        %a1 = affine.load %A[%i, %k + 1] : !matrix
        %b1 = affine.load %B[%k + 1, %j] : !matrix
        %c1 = affine.load %C[%i, %j] : !matrix
        %sum1 = math.fma %a1, %b1, %c1 : f64
        affine.store %sum1, %C[%i, %j] : !matrix
      }
      affine.for %k = #even()[%n] to %n {
        %a = affine.load %A[%i, %k] : !matrix
        %b = affine.load %B[%k, %j] : !matrix
        %c = affine.load %C[%i, %j] : !matrix
        %sum = math.fma %a, %b, %c : f64
        affine.store %sum, %C[%i, %j] : !matrix
      }
    }
  }
  return
}
