// Functions whose arguments `polyacc verify` must make up. Each is verified by an end-to-end test.

// Every width of integer, among the scalars and in the arrays.
func.func @integers(%n: i32, %flag: i1, %bias: i8, %a: memref<?xi8>, %b: memref<?xi16>,
                    %c: memref<?xi64>, %d: memref<?xindex>, %less: memref<?xi1>) {
  %size = arith.index_cast %n : i32 to index
  affine.for %i = 0 to %size {
    %x = affine.load %a[%i] : memref<?xi8>
    %y = affine.load %b[%i] : memref<?xi16>
    %biased = arith.addi %x, %bias : i8
    %chosen = arith.select %flag, %biased, %x : i8
    %wide_x = arith.extsi %chosen : i8 to i64
    %wide_y = arith.extsi %y : i16 to i64
    %product = arith.muli %wide_x, %wide_y : i64
    affine.store %product, %c[%i] : memref<?xi64>
    %index = arith.index_cast %product : i64 to index
    affine.store %index, %d[%i] : memref<?xindex>
    %is_less = arith.cmpi slt, %wide_x, %wide_y : i64
    affine.store %is_less, %less[%i] : memref<?xi1>
  }
  return
}

func.func @narrow_floats(%n: index, %s: f16, %t: bf16, %h: memref<?xf16>, %b: memref<?xbf16>,
                         %d: memref<?xf64>, %r: memref<?xbf16>) {
  affine.for %i = 0 to %n {
    %x = affine.load %h[%i] : memref<?xf16>
    %sx = arith.mulf %s, %x : f16
    affine.store %sx, %h[%i] : memref<?xf16>
    %y = affine.load %b[%i] : memref<?xbf16>
    %ty = arith.mulf %t, %y : bf16
    affine.store %ty, %b[%i] : memref<?xbf16>
    %z = affine.load %d[%i] : memref<?xf64>
    %rounded = arith.truncf %z : f64 to bf16
    affine.store %rounded, %r[%i] : memref<?xbf16>
  }
  return
}

func.func @strided(%n: index, %m: index, %from: memref<?x?xf32, strided<[?, ?], offset: ?>>,
                   %to: memref<?x?xf32, strided<[1, 24], offset: 7>>) {
  affine.for %i = 0 to %n {
    affine.for %j = 0 to %m {
      %x = affine.load %from[%i, %j] : memref<?x?xf32, strided<[?, ?], offset: ?>>
      affine.store %x, %to[%i, %j] : memref<?x?xf32, strided<[1, 24], offset: 7>>
    }
  }
  return
}

// One size must stay under a static dimension, and the other need not.
func.func @static_bound(%n: index, %m: index, %a: memref<?x6xf64>) {
  affine.for %i = 0 to %n {
    affine.for %j = 0 to %m {
      %x = affine.load %a[%i, %j] : memref<?x6xf64>
      %y = arith.addf %x, %x : f64
      affine.store %y, %a[%i, %j] : memref<?x6xf64>
    }
  }
  return
}

// The input must be several times as long as any integer.
func.func @far_subscripts(%n: index, %from: memref<?xf32>, %to: memref<?xf32>) {
  affine.for %i = 0 to %n {
    %x = affine.load %from[%i * 7 + symbol(%n)] : memref<?xf32>
    affine.store %x, %to[%i] : memref<?xf32>
  }
  return
}

// Each array bounds a loop over the other, so their lengths must be equal.
func.func @mutual_bounds(%a: memref<?xf32>, %b: memref<?xf32>) {
  %c0 = arith.constant 0 : index
  %n = memref.dim %a, %c0 : memref<?xf32>
  %m = memref.dim %b, %c0 : memref<?xf32>
  affine.for %i = 0 to %n {
    %x = affine.load %b[%i] : memref<?xf32>
    %y = arith.mulf %x, %x : f32
    affine.store %y, %a[%i] : memref<?xf32>
  }
  affine.for %i = 0 to %m {
    %x = affine.load %a[%i] : memref<?xf32>
    %y = arith.addf %x, %x : f32
    affine.store %y, %b[%i] : memref<?xf32>
  }
  return
}

// A cast fixes one length, a copy ties another to it, and a view needs a third to be long.
func.func @views(%a: memref<?xf32>, %b: memref<?xf32>, %c: memref<?xf32>, %d: memref<?xf32>) {
  %fixed = memref.cast %a : memref<?xf32> to memref<50xf32>
  memref.copy %fixed, %b : memref<50xf32> to memref<?xf32>
  %tail = memref.subview %c[900] [50] [2] : memref<?xf32> to memref<50xf32, strided<[2], offset: 900>>
  %rows = memref.reinterpret_cast %d to offset: [0], sizes: [50, 40], strides: [40, 1]
      : memref<?xf32> to memref<50x40xf32>
  memref.copy %fixed, %tail : memref<50xf32> to memref<50xf32, strided<[2], offset: 900>>
  affine.for %i = 0 to 50 {
    affine.for %j = 0 to 40 {
      %x = affine.load %rows[%i, %j] : memref<50x40xf32>
      %y = arith.negf %x : f32
      affine.store %y, %rows[%i, %j] : memref<50x40xf32>
    }
  }
  return
}

// Neither zero nor a negative number may be among the integers.
func.func @divisors_and_shifts(%n: index, %a: memref<?xi32>, %b: memref<?xi32>) {
  affine.for %i = 0 to %n {
    %x = affine.load %a[%i] : memref<?xi32>
    %y = affine.load %b[%i] : memref<?xi32>
    %shifted = arith.shli %y, %x : i32
    %quotient = arith.divsi %shifted, %y : i32
    affine.store %quotient, %b[%i] : memref<?xi32>
  }
  return
}

func.func @logarithms(%n: index, %a: memref<?xf32>) {
  affine.for %i = 0 to %n {
    %x = affine.load %a[%i] : memref<?xf32>
    %y = math.log %x : f32
    affine.store %y, %a[%i] : memref<?xf32>
  }
  return
}

// Finite on any input, but the reciprocal of a sum that cancels magnifies its rounding.
func.func @cancellation(%n: index, %a: memref<?x?xf32>, %b: memref<?x?xf32>) {
  %one = arith.constant 1.0 : f32
  affine.for %i = 0 to %n {
    affine.for %j = 0 to %n {
      %x = affine.load %a[%i, %j] : memref<?x?xf32>
      %y = affine.load %a[%j, %i] : memref<?x?xf32>
      %sum = arith.addf %x, %y : f32
      %reciprocal = arith.divf %one, %sum : f32
      affine.store %reciprocal, %b[%i, %j] : memref<?x?xf32>
    }
  }
  return
}

// Private, with a scalar and a fresh array for results.
func.func private @results(%a: memref<33x45xf64>) -> (f64, memref<45x33xf64>) {
  %transposed = memref.alloc() : memref<45x33xf64>
  affine.for %i = 0 to 33 {
    affine.for %j = 0 to 45 {
      %x = affine.load %a[%i, %j] : memref<33x45xf64>
      affine.store %x, %transposed[%j, %i] : memref<45x33xf64>
    }
  }
  %last = affine.load %transposed[44, 32] : memref<45x33xf64>
  return %last, %transposed : f64, memref<45x33xf64>
}
