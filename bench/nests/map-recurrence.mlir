// A map, and then a recurrence that no algebra shortens. One GPU thread would take the longest of all.
func.func @map_recurrence(%n: index, %x: memref<?xf64>, %y: memref<?xf64>) {
  %half = arith.constant 0.5 : f64
  affine.for %i = 0 to %n {
    %v = affine.load %x[%i] : memref<?xf64>
    %square = arith.mulf %v, %v : f64
    affine.store %square, %y[%i] : memref<?xf64>
  }
  affine.for %i = 1 to %n {
    %last = affine.load %y[%i - 1] : memref<?xf64>
    %own = affine.load %y[%i] : memref<?xf64>
    %square = arith.mulf %last, %last : f64
    %sum = arith.addf %square, %own : f64
    %next = arith.mulf %sum, %half : f64
    affine.store %next, %y[%i] : memref<?xf64>
  }
  return
}
