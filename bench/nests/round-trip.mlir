// Next to no work on a long vector, so that a call is its two copies.
func.func @round_trip(%n: index, %x: memref<?xf64>) {
  affine.for %i = 0 to %n {
    %old = affine.load %x[%i] : memref<?xf64>
    %new = arith.negf %old : f64
    affine.store %new, %x[%i] : memref<?xf64>
  }
  return
}
