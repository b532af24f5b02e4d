// What `calls.c` calls.
func.func @copy(%n: index, %x: memref<?xf64>, %y: memref<?xf64>) {
  affine.for %i = 0 to %n {
    %a = affine.load %x[%i] : memref<?xf64>
    affine.store %a, %y[%i] : memref<?xf64>
  }
  return
}

func.func @axpy(%n: index, %x: memref<?xf64>, %y: memref<?xf64>) {
  %two = arith.constant 2.0 : f64
  affine.for %i = 0 to %n {
    %a = affine.load %x[%i] : memref<?xf64>
    %b = affine.load %y[%i] : memref<?xf64>
    %term = arith.mulf %a, %two : f64
    %sum = arith.addf %b, %term : f64
    affine.store %sum, %y[%i] : memref<?xf64>
  }
  return
}

func.func @dot(%n: index, %x: memref<?xf64>, %y: memref<?xf64>) -> f64 {
  %zero = arith.constant 0.0 : f64
  %total = affine.for %i = 0 to %n iter_args(%partial = %zero) -> f64 {
    %a = affine.load %x[%i] : memref<?xf64>
    %b = affine.load %y[%i] : memref<?xf64>
    %term = arith.mulf %a, %b : f64
    %sum = arith.addf %partial, %term : f64
    affine.yield %sum : f64
  }
  return %total : f64
}

func.func @product(%n: index, %A: memref<?x?xf64>, %B: memref<?x?xf64>, %C: memref<?x?xf64>) {
  affine.for %i = 0 to %n {
    affine.for %k = 0 to %n {
      affine.for %j = 0 to %n {
        %a = affine.load %A[%i, %k] : memref<?x?xf64>
        %b = affine.load %B[%k, %j] : memref<?x?xf64>
        %c = affine.load %C[%i, %j] : memref<?x?xf64>
        %term = arith.mulf %a, %b : f64
        %sum = arith.addf %c, %term : f64
        affine.store %sum, %C[%i, %j] : memref<?x?xf64>
      }
    }
  }
  return
}

// Two sweeps in each step.
func.func @sweeps(%steps: index, %n: index, %A: memref<?x?xf64>, %B: memref<?x?xf64>) {
  %half = arith.constant 0.5 : f64
  affine.for %t = 0 to %steps {
    affine.for %i = 1 to affine_map<()[n] -> (n - 1)>()[%n] {
      affine.for %j = 0 to %n {
        %north = affine.load %A[%i - 1, %j] : memref<?x?xf64>
        %south = affine.load %A[%i + 1, %j] : memref<?x?xf64>
        %sum = arith.addf %north, %south : f64
        %mean = arith.mulf %sum, %half : f64
        affine.store %mean, %B[%i, %j] : memref<?x?xf64>
      }
    }
    affine.for %i = 0 to %n {
      affine.for %j = 1 to affine_map<()[n] -> (n - 1)>()[%n] {
        %west = affine.load %B[%i, %j - 1] : memref<?x?xf64>
        %east = affine.load %B[%i, %j + 1] : memref<?x?xf64>
        %sum = arith.addf %west, %east : f64
        %mean = arith.mulf %sum, %half : f64
        affine.store %mean, %A[%i, %j] : memref<?x?xf64>
      }
    }
  }
  return
}

// The potential of each body on a line.
func.func @pairs(%n: index, %x: memref<?xf64>, %y: memref<?xf64>) {
  %zero = arith.constant 0.0 : f64
  %one = arith.constant 1.0 : f64
  affine.for %i = 0 to %n {
    %total = affine.for %j = 0 to %n iter_args(%partial = %zero) -> f64 {
      %own = affine.load %x[%i] : memref<?xf64>
      %other = affine.load %x[%j] : memref<?xf64>
      %gap = arith.subf %own, %other : f64
      %square = arith.mulf %gap, %gap : f64
      %softened = arith.addf %square, %one : f64
      %distance = math.sqrt %softened : f64
      %term = arith.divf %one, %distance : f64
      %sum = arith.addf %partial, %term : f64
      affine.yield %sum : f64
    }
    affine.store %total, %y[%i] : memref<?xf64>
  }
  return
}
