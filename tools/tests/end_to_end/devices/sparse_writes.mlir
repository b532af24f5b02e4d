// Each function writes a part of %A that is no box, and reads more of it.
!rows = memref<?x?xf32, strided<[?, 1]>>

func.func @even_rows(%m: index, %n: index, %A: !rows) {
  affine.for %i = 0 to affine_map<()[m] -> (m floordiv 2)>()[%m] {
    affine.for %j = 0 to %n {
      %below = affine.load %A[2 * %i + 1, %j] : !rows
      affine.store %below, %A[2 * %i, %j] : !rows
    }
  }
  return
}

func.func @triangle(%m: index, %n: index, %A: !rows) {
  affine.for %i = 0 to %m {
    affine.for %j = 0 to min affine_map<(i)[n] -> (n, 512 * i)>(%i)[%n] {
      %a = affine.load %A[%i, %j] : !rows
      %twice = arith.addf %a, %a : f32
      affine.store %twice, %A[%i, %j] : !rows
    }
  }
  return
}

func.func @border(%m: index, %n: index, %A: !rows) {
  affine.for %j = 0 to %n {
    %a = affine.load %A[1, %j] : !rows
    affine.store %a, %A[0, %j] : !rows
    affine.store %a, %A[symbol(%m) - 1, %j] : !rows
  }
  affine.for %i = 0 to %m {
    %a = affine.load %A[%i, 1] : !rows
    affine.store %a, %A[%i, 0] : !rows
    affine.store %a, %A[%i, symbol(%n) - 1] : !rows
  }
  return
}

func.func @where_negative(%m: index, %n: index, %A: !rows) {
  %zero = arith.constant 0.0 : f32
  affine.for %i = 0 to %m {
    affine.for %j = 0 to %n {
      %a = affine.load %A[%i, %j] : !rows
      %is_negative = arith.cmpf olt, %a, %zero : f32
      scf.if %is_negative {
        affine.store %zero, %A[%i, %j] : !rows
      }
    }
  }
  return
}

func.func @scatter(%m: index, %n: index, %A: !rows, %B: !rows) {
  affine.for %k = 0 to 3 {
    affine.for %j = 0 to %n {
      %b = affine.load %B[%k, %j] : !rows
      %size = math.absf %b : f32
      %number = arith.fptosi %size : f32 to i32
      %row = arith.index_cast %number : i32 to index
      %a = memref.load %A[%row, %j] : !rows
      %sum = arith.addf %a, %b : f32
      memref.store %sum, %A[%row, %j] : !rows
    }
  }
  return
}

func.func @sum_of_negatives(%m: index, %n: index, %A: !rows, %B: !rows) {
  %zero = arith.constant 0.0 : f32
  affine.for %i = 0 to %m {
    affine.for %j = 0 to %n {
      %b = affine.load %B[%i, %j] : !rows
      %is_negative = arith.cmpf olt, %b, %zero : f32
      scf.if %is_negative {
        %a = affine.load %A[%i, 0] : !rows
        %sum = arith.addf %a, %b : f32
        affine.store %sum, %A[%i, 0] : !rows
      }
    }
  }
  return
}

func.func @stencil(%m: index, %n: index, %A: !rows, %B: !rows) {
  affine.for %t = 0 to 4 {
    affine.for %i = 1 to affine_map<()[m] -> (m - 1)>()[%m] {
      affine.for %j = 1 to affine_map<()[n] -> (n - 1)>()[%n] {
        %up = affine.load %A[%i - 1, %j - 1] : !rows
        %down = affine.load %A[%i + 1, %j + 1] : !rows
        %sum = arith.addf %up, %down : f32
        affine.store %sum, %B[%i, %j] : !rows
      }
    }
    affine.for %i = 1 to affine_map<()[m] -> (m - 1)>()[%m] {
      affine.for %j = 1 to affine_map<()[n] -> (n - 1)>()[%n] {
        %up = affine.load %B[%i - 1, %j + 1] : !rows
        %down = affine.load %B[%i + 1, %j - 1] : !rows
        %difference = arith.subf %up, %down : f32
        affine.store %difference, %A[%i, %j] : !rows
      }
    }
  }
  return
}

func.func @every_other(%first: index, %n: index, %x: memref<?xi32>) {
  %one = arith.constant 1 : i32
  affine.for %i = 0 to %n {
    %a = affine.load %x[2 * %i + symbol(%first)] : memref<?xi32>
    %b = arith.addi %a, %one : i32
    affine.store %b, %x[2 * %i + symbol(%first)] : memref<?xi32>
  }
  return
}
