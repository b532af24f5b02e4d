// One function for each strategy and each kind of argument.
!matrix = memref<?x?xf32>

func.func @product(%m: index, %n: index, %k: index, %A: !matrix, %B: !matrix, %C: !matrix) {
  affine.for %i = 0 to %m {
    affine.for %j = 0 to %n {
      affine.for %p = 0 to %k {
        %a = affine.load %A[%i, %p] : !matrix
        %b = affine.load %B[%p, %j] : !matrix
        %c = affine.load %C[%i, %j] : !matrix
        %term = arith.mulf %a, %b : f32
        %sum = arith.addf %c, %term : f32
        affine.store %sum, %C[%i, %j] : !matrix
      }
    }
  }
  return
}

func.func @stencil(%steps: index, %n: index, %A: !matrix, %B: !matrix) {
  affine.for %t = 0 to %steps {
    affine.for %i = 1 to %n {
      affine.for %j = 1 to %n {
        %up = affine.load %A[%i - 1, %j] : !matrix
        %right = affine.load %A[%i, %j + 1] : !matrix
        %next = arith.subf %up, %right : f32
        affine.store %next, %B[%i, %j] : !matrix
      }
    }
    affine.for %i = 1 to %n {
      affine.for %j = 1 to %n {
        %down = affine.load %B[%i + 1, %j] : !matrix
        %left = affine.load %B[%i, %j - 1] : !matrix
        %next = arith.addf %down, %left : f32
        affine.store %next, %A[%i, %j] : !matrix
      }
    }
  }
  return
}

func.func @transposed_product(%m: index, %n: index, %A: !matrix, %x: memref<?xf32>, %y: memref<?xf32>) {
  affine.for %i = 0 to %m {
    affine.for %j = 0 to %n {
      %a = affine.load %A[%i, %j] : !matrix
      %b = affine.load %x[%i] : memref<?xf32>
      %c = affine.load %y[%j] : memref<?xf32>
      %term = arith.mulf %a, %b : f32
      %sum = arith.addf %c, %term : f32
      affine.store %sum, %y[%j] : memref<?xf32>
    }
  }
  return
}

!spaced = memref<?xf32, strided<[?], offset: ?>>
func.func @summary(%x: !spaced) -> (f32, i1) {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f32
  %n = memref.dim %x, %c0 : !spaced
  %total = affine.for %i = 0 to %n iter_args(%sum = %zero) -> f32 {
    %v = affine.load %x[%i] : !spaced
    %next = arith.addf %sum, %v : f32
    affine.yield %next : f32
  }
  %positive = arith.cmpf ogt, %total, %zero : f32
  return %total, %positive : f32, i1
}

// The sum never leaves the device.
func.func @subtract_sum(%n: index, %seed: f32, %x: memref<?xf32>) {
  %total = affine.for %i = 0 to %n iter_args(%sum = %seed) -> f32 {
    %v = affine.load %x[%i] : memref<?xf32>
    %next = arith.addf %sum, %v : f32
    affine.yield %next : f32
  }
  affine.for %i = 0 to %n {
    %v = affine.load %x[%i] : memref<?xf32>
    %w = arith.subf %v, %total : f32
    affine.store %w, %x[%i] : memref<?xf32>
  }
  return
}

!fixed = memref<6x8xf32, strided<[8, 1], offset: 3>>
func.func @scale_corner(%factor: memref<f32>, %A: !fixed, %B: !matrix) {
  affine.for %i = 0 to 5 {
    affine.for %j = 0 to 7 {
      %f = affine.load %factor[] : memref<f32>
      %a = affine.load %A[%i, %j] : !fixed
      %b = arith.mulf %f, %a : f32
      affine.store %b, %B[%i, %j] : !matrix
    }
  }
  return
}

!bytes = memref<2x3x4x5xi8, strided<[?, ?, ?, ?], offset: ?>>
func.func @add_bytes(%from: !bytes, %to: !bytes) {
  linalg.add ins(%from, %to : !bytes, !bytes) outs(%to : !bytes)
  return
}

// One stride is known only at run time, and the other is a constant.
func.func @add_rows(%m: index, %n: index, %stride: index, %A: memref<?xf32>, %B: memref<?xf32>) {
  affine.for %i = 0 to %m {
    affine.for %j = 0 to %n {
      %row = arith.muli %i, %stride : index
      %at = arith.addi %row, %j : index
      %a = memref.load %A[%at] : memref<?xf32>
      %b = affine.load %B[%i * 40 + %j] : memref<?xf32>
      %sum = arith.addf %a, %b : f32
      affine.store %sum, %B[%i * 40 + %j] : memref<?xf32>
    }
  }
  return
}

// It would never end if it went on after a failure.
func.func @count_down(%n: index, %x: memref<?xf32>) -> i32 {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %one = arith.constant 1.0 : f32
  %zero = arith.constant 0.0 : f32
  %copy = memref.alloc(%n) : memref<?xf32>
  %rounds = scf.while (%round = %c0) : (i32) -> i32 {
    %total = affine.for %i = 0 to %n iter_args(%sum = %one) -> f32 {
      %v = affine.load %x[%i] : memref<?xf32>
      %w = arith.subf %v, %one : f32
      affine.store %w, %x[%i] : memref<?xf32>
      affine.store %w, %copy[%i] : memref<?xf32>
      %next = arith.addf %sum, %w : f32
      affine.yield %next : f32
    }
    %more = arith.cmpf ogt, %total, %zero : f32
    scf.condition(%more) %round : i32
  } do {
  ^next(%round: i32):
    %later = arith.addi %round, %c1 : i32
    scf.yield %later : i32
  }
  memref.dealloc %copy : memref<?xf32>
  return %rounds : i32
}
