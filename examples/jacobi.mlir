// Time steps of a five-point stencil. The arrays stay on the device from the first step to the last.
//
//   polyacc verify examples/jacobi.mlir --arg 0=10 --arg 1=200 --report report.json

#last = affine_map<()[n] -> (n - 1)>

func.func @jacobi(%steps: index, %n: index, %A: memref<?x?xf64>, %B: memref<?x?xf64>) {
  %quarter = arith.constant 0.25 : f64
  affine.for %t = 0 to %steps {
    affine.for %i = 1 to #last()[%n] {
      affine.for %j = 1 to #last()[%n] {
        %north = affine.load %A[%i - 1, %j] : memref<?x?xf64>
        %south = affine.load %A[%i + 1, %j] : memref<?x?xf64>
        %west = affine.load %A[%i, %j - 1] : memref<?x?xf64>
        %east = affine.load %A[%i, %j + 1] : memref<?x?xf64>
        %vertical = arith.addf %north, %south : f64
        %horizontal = arith.addf %west, %east : f64
        %sum = arith.addf %vertical, %horizontal : f64
        %mean = arith.mulf %sum, %quarter : f64
        affine.store %mean, %B[%i, %j] : memref<?x?xf64>
      }
    }
    affine.for %i = 1 to #last()[%n] {
      affine.for %j = 1 to #last()[%n] {
        %mean = affine.load %B[%i, %j] : memref<?x?xf64>
        affine.store %mean, %A[%i, %j] : memref<?x?xf64>
      }
    }
  }
  return
}
