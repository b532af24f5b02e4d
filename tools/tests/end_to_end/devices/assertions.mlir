!vector = memref<?xi64>

// y[i] = x[k[i]] / k[i], where a negative subscript counts from the end.
func.func @gather(%x: !vector, %k: !vector, %y: !vector) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0 : i64
  %n = memref.dim %x, %c0 : !vector
  %m = memref.dim %k, %c0 : !vector
  %l = memref.dim %y, %c0 : !vector
  %agree = arith.cmpi eq, %m, %l : index
  scf.for %i = %c0 to %m step %c1 {
    cf.assert %agree, "shapes differ"
    %number = memref.load %k[%i] : !vector
    %given = arith.index_cast %number : i64 to index
    %is_negative = arith.cmpi slt, %given, %c0 : index
    %from_end = arith.addi %given, %n : index
    %at = arith.select %is_negative, %from_end, %given : index
    %is_inside = arith.cmpi ult, %at, %n : index
    cf.assert %is_inside, "out of range"
    %value = memref.load %x[%at] : !vector
    %divides = arith.cmpi ne, %number, %zero : i64
    cf.assert %divides, "division by zero"
    %quotient = arith.divsi %value, %number : i64
    %before = memref.load %y[%i] : !vector
    %sum = arith.addi %before, %quotient : i64
    memref.store %sum, %y[%i] : !vector
  }
  return
}

// Fills y with 7, gathers, fills it with 9, and returns a new array.
func.func @steps(%x: !vector, %k: !vector, %y: !vector) -> !vector {
  %c0 = arith.constant 0 : index
  %seven = arith.constant 7 : i64
  %nine = arith.constant 9 : i64
  %m = memref.dim %y, %c0 : !vector
  %result = memref.alloc(%m) : !vector
  %temporary = memref.alloc(%m) : !vector
  linalg.fill ins(%seven : i64) outs(%y : !vector)
  linalg.fill ins(%seven : i64) outs(%temporary : !vector)
  call @gather(%x, %k, %temporary) : (!vector, !vector, !vector) -> ()
  linalg.fill ins(%nine : i64) outs(%y : !vector)
  linalg.copy ins(%temporary : !vector) outs(%result : !vector)
  memref.dealloc %temporary : !vector
  return %result : !vector
}
