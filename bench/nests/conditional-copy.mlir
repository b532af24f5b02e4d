// Data decides which elements of y are written, so kernels keep a mask for the copy out.
func.func @conditional_copy(%n: index, %x: memref<?xf32>, %y: memref<?xf32>) {
  %zero = arith.constant 0.0 : f32
  affine.for %i = 0 to %n {
    %a = affine.load %x[%i] : memref<?xf32>
    %is_positive = arith.cmpf ogt, %a, %zero : f32
    scf.if %is_positive {
      affine.store %a, %y[%i] : memref<?xf32>
    }
  }
  return
}
