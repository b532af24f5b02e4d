// Programs with host code between their nests.
!vector = memref<?xf64>
!matrix = memref<?x?xf64>

func.func private @printF64(f64)
func.func private @printNewline()
func.func private @meddle()

func.func private @dot(%n: index, %x: !vector, %y: !vector) -> f64 {
  %zero = arith.constant 0.0 : f64
  %total = affine.for %i = 0 to %n iter_args(%sum = %zero) -> f64 {
    %a = affine.load %x[%i] : !vector
    %b = affine.load %y[%i] : !vector
    %term = arith.mulf %a, %b : f64
    %next = arith.addf %sum, %term : f64
    affine.yield %next : f64
  }
  return %total : f64
}

// y = a x + b y
func.func private @combine(%n: index, %a: f64, %x: !vector, %b: f64, %y: !vector) {
  affine.for %i = 0 to %n {
    %u = affine.load %x[%i] : !vector
    %v = affine.load %y[%i] : !vector
    %au = arith.mulf %a, %u : f64
    %bv = arith.mulf %b, %v : f64
    %sum = arith.addf %au, %bv : f64
    affine.store %sum, %y[%i] : !vector
  }
  return
}

func.func private @multiply_dense(%n: index, %a: !matrix, %x: !vector, %y: !vector) {
  %zero = arith.constant 0.0 : f64
  affine.for %i = 0 to %n {
    %total = affine.for %j = 0 to %n iter_args(%sum = %zero) -> f64 {
      %u = affine.load %a[%i, %j] : !matrix
      %v = affine.load %x[%j] : !vector
      %term = arith.mulf %u, %v : f64
      %next = arith.addf %sum, %term : f64
      affine.yield %next : f64
    }
    affine.store %total, %y[%i] : !vector
  }
  return
}

func.func private @multiply_sparse(%n: index, %starts: memref<?xi32>, %columns: memref<?xi32>,
                                   %values: !vector, %x: !vector, %y: !vector) {
  %zero = arith.constant 0.0 : f64
  %c1 = arith.constant 1 : index
  affine.for %i = 0 to %n {
    %start = affine.load %starts[%i] : memref<?xi32>
    %end = affine.load %starts[%i + 1] : memref<?xi32>
    %from = arith.index_cast %start : i32 to index
    %to = arith.index_cast %end : i32 to index
    %total = scf.for %k = %from to %to step %c1 iter_args(%sum = %zero) -> f64 {
      %column = memref.load %columns[%k] : memref<?xi32>
      %j = arith.index_cast %column : i32 to index
      %u = memref.load %values[%k] : !vector
      %v = memref.load %x[%j] : !vector
      %term = arith.mulf %u, %v : f64
      %next = arith.addf %sum, %term : f64
      scf.yield %next : f64
    }
    affine.store %total, %y[%i] : !vector
  }
  return
}

// The matrix is `dense` unless that has no rows.
func.func @solve(%n: index, %rounds: index, %dense: !matrix, %starts: memref<?xi32>, %columns: memref<?xi32>,
                 %values: !vector, %b: !vector, %x: !vector) -> index {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f64
  %one = arith.constant 1.0 : f64
  %r = memref.alloc(%n) : !vector
  %p = memref.alloc(%n) : !vector
  %q = memref.alloc(%n) : !vector
  affine.for %i = 0 to %n {
    %v = affine.load %b[%i] : !vector
    affine.store %v, %r[%i] : !vector
    affine.store %v, %p[%i] : !vector
    affine.store %zero, %x[%i] : !vector
  }
  %rows = memref.dim %dense, %c0 : !matrix
  %is_dense = arith.cmpi ne, %rows, %c0 : index
  %first = func.call @dot(%n, %r, %r) : (index, !vector, !vector) -> f64
  %done:2 = scf.while (%round = %c0, %rr = %first) : (index, f64) -> (index, f64) {
    %is_far = arith.cmpf ogt, %rr, %zero : f64
    %is_early = arith.cmpi slt, %round, %rounds : index
    %goes_on = arith.andi %is_far, %is_early : i1
    scf.condition(%goes_on) %round, %rr : index, f64
  } do {
  ^bb0(%round: index, %rr: f64):
    scf.if %is_dense {
      func.call @multiply_dense(%n, %dense, %p, %q) : (index, !matrix, !vector, !vector) -> ()
    } else {
      func.call @multiply_sparse(%n, %starts, %columns, %values, %p, %q)
          : (index, memref<?xi32>, memref<?xi32>, !vector, !vector, !vector) -> ()
    }
    %pq = func.call @dot(%n, %p, %q) : (index, !vector, !vector) -> f64
    %alpha = arith.divf %rr, %pq : f64
    %minus = arith.negf %alpha : f64
    func.call @combine(%n, %alpha, %p, %one, %x) : (index, f64, !vector, f64, !vector) -> ()
    func.call @combine(%n, %minus, %q, %one, %r) : (index, f64, !vector, f64, !vector) -> ()
    %next = func.call @dot(%n, %r, %r) : (index, !vector, !vector) -> f64
    %beta = arith.divf %next, %rr : f64
    func.call @combine(%n, %one, %r, %beta, %p) : (index, f64, !vector, f64, !vector) -> ()
    %count = arith.addi %round, %c1 : index
    scf.yield %count, %next : index, f64
  }
  memref.dealloc %r : !vector
  memref.dealloc %p : !vector
  memref.dealloc %q : !vector
  return %done#0 : index
}

func.func private @relax(%n: index, %from: !matrix, %to: !matrix) {
  %quarter = arith.constant 0.25 : f64
  affine.for %i = 1 to affine_map<()[n] -> (n - 1)>()[%n] {
    affine.for %j = 1 to affine_map<()[n] -> (n - 1)>()[%n] {
      %north = affine.load %from[%i - 1, %j] : !matrix
      %south = affine.load %from[%i + 1, %j] : !matrix
      %west = affine.load %from[%i, %j - 1] : !matrix
      %east = affine.load %from[%i, %j + 1] : !matrix
      %down = arith.addf %north, %south : f64
      %across = arith.addf %west, %east : f64
      %all = arith.addf %down, %across : f64
      %mean = arith.mulf %all, %quarter : f64
      affine.store %mean, %to[%i, %j] : !matrix
    }
  }
  return
}

// It sees the matrices as flat vectors.
func.func private @change(%one: !matrix, %other: !matrix) -> f64 {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f64
  %x = memref.collapse_shape %one [[0, 1]] : !matrix into !vector
  %y = memref.collapse_shape %other [[0, 1]] : !matrix into !vector
  %count = memref.dim %x, %c0 : !vector
  %largest = affine.for %i = 0 to %count iter_args(%most = %zero) -> f64 {
    %u = affine.load %x[%i] : !vector
    %v = affine.load %y[%i] : !vector
    %difference = arith.subf %u, %v : f64
    %size = math.absf %difference : f64
    %next = arith.maximumf %most, %size : f64
    affine.yield %next : f64
  }
  return %largest : f64
}

// Prints an element every tenth step, and calls `meddle` after the step of that number.
func.func @jacobi(%n: index, %steps: index, %meddled: index, %a: !matrix, %b: !matrix) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c10 = arith.constant 10 : index
  %small = arith.constant 1.0e-9 : f64
  %true = arith.constant true
  scf.while (%step = %c0, %is_far = %true, %u = %a, %v = %b) : (index, i1, !matrix, !matrix) -> (index, !matrix, !matrix) {
    %is_early = arith.cmpi slt, %step, %steps : index
    %goes_on = arith.andi %is_far, %is_early : i1
    scf.condition(%goes_on) %step, %u, %v : index, !matrix, !matrix
  } do {
  ^bb0(%step: index, %u: !matrix, %v: !matrix):
    func.call @relax(%n, %u, %v) : (index, !matrix, !matrix) -> ()
    %residual = func.call @change(%u, %v) : (!matrix, !matrix) -> f64
    %is_far = arith.cmpf ogt, %residual, %small : f64
    %next = arith.addi %step, %c1 : index
    %rest = arith.remsi %next, %c10 : index
    %is_tenth = arith.cmpi eq, %rest, %c0 : index
    scf.if %is_tenth {
      %value = memref.load %v[%c10, %c10] : !matrix
      func.call @printF64(%value) : (f64) -> ()
      func.call @printNewline() : () -> ()
    }
    %is_meddled = arith.cmpi eq, %next, %meddled : index
    scf.if %is_meddled {
      func.call @meddle() : () -> ()
    }
    scf.yield %next, %is_far, %v, %u : index, i1, !matrix, !matrix
  }
  return
}

// Each call is a span of its own, since the caller may change anything in between.
memref.global "private" constant @weights : memref<64x64xf32> = dense<0.25>

func.func private @layer(%weights: memref<64x64xf32>, %x: memref<4x64xf32>, %y: memref<4x64xf32>) {
  linalg.matmul ins(%x, %weights : memref<4x64xf32>, memref<64x64xf32>) outs(%y : memref<4x64xf32>)
  return
}

func.func @network(%x: memref<4x64xf32>, %y: memref<4x64xf32>) {
  %weights = memref.get_global @weights : memref<64x64xf32>
  func.call @layer(%weights, %x, %y) : (memref<64x64xf32>, memref<4x64xf32>, memref<4x64xf32>) -> ()
  func.call @layer(%weights, %y, %x) : (memref<64x64xf32>, memref<4x64xf32>, memref<4x64xf32>) -> ()
  return
}

func.func @blur(%in: memref<?x?x?xi8>, %out: memref<?x?x?xi8>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %rows = memref.dim %out, %c0 : memref<?x?x?xi8>
  %cols = memref.dim %out, %c1 : memref<?x?x?xi8>
  %channels = memref.dim %out, %c2 : memref<?x?x?xi8>
  affine.for %i = 0 to %rows {
    affine.for %j = 1 to %cols {
      affine.for %k = 0 to %channels {
        %left = affine.load %in[%i, %j - 1, %k] : memref<?x?x?xi8>
        %own = affine.load %in[%i, %j, %k] : memref<?x?x?xi8>
        %sum = arith.addi %left, %own : i8
        affine.store %sum, %out[%i, %j, %k] : memref<?x?x?xi8>
      }
    }
  }
  return
}

func.func @product(%n: index, %a: !matrix, %b: !matrix, %c: !matrix) {
  affine.for %i = 0 to %n {
    affine.for %j = 0 to %n {
      affine.for %k = 0 to %n {
        %u = affine.load %a[%i, %k] : !matrix
        %v = affine.load %b[%k, %j] : !matrix
        %old = affine.load %c[%i, %j] : !matrix
        %term = arith.mulf %u, %v : f64
        %new = arith.addf %old, %term : f64
        affine.store %new, %c[%i, %j] : !matrix
      }
    }
  }
  return
}

!strided = memref<?x?xf64, strided<[?, ?]>>

func.func @increment(%n: index, %a: !strided) {
  %one = arith.constant 1.0 : f64
  affine.for %i = 0 to %n {
    affine.for %j = 0 to %n {
      %old = affine.load %a[%i, %j] : !strided
      %new = arith.addf %old, %one : f64
      affine.store %new, %a[%i, %j] : !strided
    }
  }
  return
}

// In each round: x += 1, and then x += y[0][table], where a subscript may run into the next row.
func.func @gather(%n: index, %rounds: index, %table: memref<?xi32>, %y: !matrix, %x: !vector) -> f64 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f64
  %one = arith.constant 1.0 : f64
  %total = scf.for %round = %c0 to %rounds step %c1 iter_args(%sum = %zero) -> f64 {
    scf.for %i = %c0 to %n step %c1 {
      %old = memref.load %x[%i] : !vector
      %new = arith.addf %old, %one : f64
      memref.store %new, %x[%i] : !vector
    }
    %seen = memref.load %x[%c0] : !vector
    func.call @printF64(%seen) : (f64) -> ()
    scf.for %i = %c0 to %n step %c1 {
      %subscript = memref.load %table[%i] : memref<?xi32>
      %j = arith.index_cast %subscript : i32 to index
      %term = memref.load %y[%c0, %j] : !matrix
      %old = memref.load %x[%i] : !vector
      %new = arith.addf %old, %term : f64
      memref.store %new, %x[%i] : !vector
    }
    %next = arith.addf %sum, %seen : f64
    scf.yield %next : f64
  }
  return %total : f64
}
