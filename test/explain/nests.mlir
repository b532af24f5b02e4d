// Nests with one kind of sequential loop each. The remarks are those under --fp strict.

func.func @row_sums(%n: index, %A: memref<?x?xf32>, %sums: memref<?xf32>) {
  %zero = arith.constant 0.0 : f32
  affine.for %i = 0 to %n {
    %sum = affine.for %j = 0 to %n iter_args(%partial = %zero) -> f32 { // remark: S1[0, 0] writes | --fp reorder
      %a = affine.load %A[%i, %j] : memref<?x?xf32>
      %next = arith.addf %partial, %a : f32
      affine.yield %next : f32
    }
    affine.store %sum, %sums[%i] : memref<?xf32>
  }
  return
}

func.func @down(%n: index, %A: memref<?x?xf32>) {
  affine.for %i = 1 to %n { // remark: S0[1, 0] writes A[1, 0] before S0[2, 0] reads it | another algorithm
    affine.for %j = 0 to %n {
      %a = affine.load %A[%i - 1, %j] : memref<?x?xf32>
      affine.store %a, %A[%i, %j] : memref<?x?xf32>
    }
  }
  return
}

func.func @shift(%n: index, %x: memref<?xf32>) {
  affine.for %i = 0 to %n { // remark: S0[0] reads x[1] before S0[1] writes it | another array
    %next = affine.load %x[%i + 1] : memref<?xf32>
    affine.store %next, %x[%i] : memref<?xf32>
  }
  return
}

func.func @scatter(%n: index, %to: memref<?xindex>, %x: memref<?xf32>, %y: memref<?xf32>) {
  affine.for %i = 0 to %n { // remark: [?] before S0[1] writes it | affine.parallel
    %place = affine.load %to[%i] : memref<?xindex>
    %value = affine.load %x[%i] : memref<?xf32>
    memref.store %value, %y[%place] : memref<?xf32>
  }
  return
}

func.func @last_positive(%n: index, %x: memref<?xi32>, %y: memref<?xi32>, %last: memref<i32>) {
  %zero = arith.constant 0 : i32
  affine.for %i = 0 to %n { // remark: S0[0] writes | on every path
    %value = affine.load %x[%i] : memref<?xi32>
    %positive = arith.cmpi sgt, %value, %zero : i32
    scf.if %positive {
      affine.store %value, %last[] : memref<i32>
    }
    %kept = affine.load %last[] : memref<i32>
    affine.store %kept, %y[%i] : memref<?xi32>
  }
  return
}

func.func private @observe(f32)

func.func @calls(%n: index, %x: memref<?xf32>) {
  affine.for %i = 0 to %n {
    %value = affine.load %x[%i] : memref<?xf32>
    func.call @observe(%value) : (f32) -> () // remark: calls a function | out of the loops
  }
  return
}
